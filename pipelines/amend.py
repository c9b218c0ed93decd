"""Publishes a change to a dataset for which no input is read and no shard is rewritten."""

import uuid
from collections.abc import Callable

from corpusmill.dataset.commit import Session, commit
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.manifest import Manifest
from corpusmill.schemas.removals import Removals
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.engine.removing.rewriting import amended
from corpusmill.transforms.readers.batch import Reading


def plan_change(session: Session, dataset: Dataset, removals: Removals, local: bool = True) -> Plan:
    """The plan of a build that reads no input. `removals` are all that the folder then has."""
    session.launch = name = uuid.uuid4().hex[:16]
    after = dataset.manifest.builds[-1].id
    plan = Plan(
        dataset.recipe,
        Reading(),
        folder=dataset.folder,
        after=after,
        run=name,
        launch=name,
        local=local,
    )
    return plan.keeping_out(removals)


def amend(
    session: Session,
    dataset: Dataset,
    removals: Removals,
    change: Callable[[Manifest, Plan], Manifest] = lambda manifest, _: manifest,
) -> Dataset:
    """`change` may stage files by the plan. Returns the dataset as it then is."""
    plan = plan_change(session, dataset, removals)
    manifest = amended(change(dataset.manifest, plan), plan)
    commit(plan.folder, plan.run, plan.launch, plan.after, lambda _: manifest, adding=True)
    return Dataset(plan.folder, session.go_on())
