"""No module imports itself by way of others, lazily or not."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("corpusmill", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "corpusmill.transforms.curate" in imports["corpusmill.pipelines.build_graph"]
    TopologicalSorter(imports).prepare()
