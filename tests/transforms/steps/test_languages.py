"""Similarity and quality are judged in a row's own words and language."""

import hashlib
import json
from importlib.metadata import version

import pytest

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.steps.quality_filter import rules
from tests import jobs
from tests.dataset.ledgers import texts, write
from tests.pipelines.samples import STORY, write_jsonl

# Model-written paragraphs, a sentence a line. Welsh has no list of stop words.
PROSE = {
    "de": """Die Mühle steht seit dreihundert Jahren am Ufer des kleinen Flusses.
Jeden Morgen öffnet der Müller das Wehr und wartet geduldig auf das Wasser.
Im Winter friert der Graben manchmal zu, und dann ruht die Arbeit.
Viele Besucher kommen aus der nahen Stadt, um frisches Mehl zu kaufen.
Seine Tochter möchte den Betrieb später übernehmen und plant eine Bäckerei.""",
    "ru": """Старая мельница стоит на берегу маленькой реки уже триста лет.
Каждое утро мельник открывает шлюз и терпеливо ждёт, когда придёт вода.
Зимой канал иногда замерзает, и тогда вся работа надолго останавливается.
Многие гости приезжают из соседнего города, чтобы купить свежей муки.
Его дочь хочет продолжить дело и уже думает о собственной пекарне рядом.""",
    "cy": """Mae'r hen felin wedi sefyll ar lan yr afon fach ers tri chan mlynedd.
Bob bore bydd y melinydd yn agor y llifddor ac yn aros am y dŵr.
Yn y gaeaf mae'r ffos weithiau'n rhewi, ac yna daw'r gwaith i ben.
Daw llawer o ymwelwyr o'r dref gyfagos i brynu blawd ffres.
Hoffai ei ferch gymryd y busnes drosodd ac agor becws drws nesaf.""",
    "hi": """पुरानी चक्की तीन सौ साल से छोटी नदी के किनारे खड़ी है।
हर सुबह चक्कीवाला फाटक खोलता है और धीरज से पानी का इंतज़ार करता है।
सर्दियों में नहर कभी कभी जम जाती है और तब सारा काम रुक जाता है।
बहुत से लोग पास के शहर से ताज़ा आटा खरीदने आते हैं।
उसकी बेटी आगे चलकर यह कारोबार संभालना चाहती है।""",
    "zh": """这座老磨坊在小河边已经矗立了三百多年，至今仍在为附近的农场加工粮食。
每天早晨，磨坊主人打开水闸，耐心地等待巨大的水轮慢慢转动。
冬天水渠有时会结冰，所有的工作就要停上好几个星期。
许多游客从附近的城市赶来，购买新鲜的面粉。
他的女儿希望将来接手这门生意，并且打算在隔壁开一家面包店。""",
    "lo": """ໂຮງສີເກົ່າຕັ້ງຢູ່ແຄມແມ່ນ້ຳນ້ອຍມາໄດ້ສາມຮ້ອຍປີແລ້ວ ແລະຍັງສີເຂົ້າໃຫ້ຊາວບ້ານ
ທຸກໆເຊົ້າເຈົ້າຂອງຈະເປີດປະຕູນ້ຳ ແລ້ວລໍຖ້າໃຫ້ກົງລໍ້ໃຫຍ່ເລີ່ມໝຸນ
ໃນລະດູແລ້ງບາງເທື່ອຄອງນ້ຳກໍແຫ້ງ ວຽກທັງໝົດຈຶ່ງຕ້ອງຢຸດຫຼາຍອາທິດ
ມີຄົນມາຈາກເມືອງໃກ້ຄຽງເພື່ອຊື້ແປ້ງໃໝ່ ຫຼືເບິ່ງເຄື່ອງຈັກບູຮານ""",
}


@pytest.mark.parametrize("code", PROSE)
def test_prose_stays_and_spam_goes_in_any_language(code):
    prose = PROSE[code]
    line = prose.partition("\n")[0]
    spam = ["\n".join([line] * 12), "\n".join(f"{line[:-1]} {n} {line}" for n in range(12))]
    assert rules.Language.of(prose).code == code
    assert rules.judge([prose, *spam], "web", {}).dropped.keys() == {1, 2}


def test_a_given_threshold_holds_in_every_language():
    given = {"min_word_length": 9}
    assert "min_word_length" in rules.judge([PROSE["de"]], "web", given).dropped[0][0]


def articles(real, code):
    return json.loads((real / "tables" / f"xquad.{code}.json").read_text())["data"]


def text_of(article):
    return "\n".join(each["context"] for each in article["paragraphs"])


def questions(some):
    return [
        x["question"] for each in some for paragraph in each["paragraphs"] for x in paragraph["qas"]
    ]


@pytest.mark.parametrize("code", ["en", "de", "th"])
def test_most_of_xquad_passes_the_web_filter_and_its_spam_does_not(real, code):
    prose = list(map(text_of, articles(real, code)))
    assert len(rules.judge(prose, "web", {}).dropped) <= 8
    spam = [" ".join([text[:60]] * 5 + [text[60:120]] * 30) for text in prose]
    assert len(rules.judge(spam, "web", {}).dropped) == 48


def test_thai_shares_twelve_words_by_design_and_not_by_chance(tmp_path, real):
    every = articles(real, "th")
    asked = questions(every[:24])
    planted = [
        f"{text_of(every[30])} {text} {text_of(every[31])}" for text in asked if len(text) > 70
    ]
    rows = [*map(text_of, every[24:]), *planted[:20]]
    options = {"tokenizer": "bytes", "decontaminate": write_jsonl(tmp_path / "q.jsonl", asked)}
    kept = texts(
        jobs.rows(jobs.build(tmp_path, "lm", write_jsonl(tmp_path / "a.jsonl", rows), **options))
    )
    assert len(kept) >= 23 and set(kept) <= set(rows[:24])


def near_dedup(tmp_path, pairs):
    path = write(tmp_path / "a.jsonl", [{"inputs": a, "targets": b} for a, b in pairs])
    return jobs.build(tmp_path, "seq2seq", path, tokenizer="bytes", near_dedup=True).manifest.counts


def test_other_sums_are_other_rows(tmp_path):
    sums = ["12 + 7", "45 + 38", "12 * 7", "12 - 7", "12 + 7"]
    counts = near_dedup(tmp_path, [(f"What is {x} in the end?", "It is what it is.") for x in sums])
    assert counts.rows_written == 4


def test_rows_of_several_texts_match_only_if_each_text_does(tmp_path):
    story, asked = (
        STORY.read_text(),
        ["Who kept the book of the mill?", "Where did the old mill stand?"],
    )
    pairs = [(story, asked[0]), (story, asked[1]), (f"{story} The end.", asked[0].lower())]
    assert near_dedup(tmp_path, pairs).rows_written == 2


def test_near_dedup_keeps_xquads_questions(tmp_path, real):
    paragraphs = [x for each in articles(real, "en") for x in each["paragraphs"]]
    pairs = [(each["context"], x["question"]) for each in paragraphs for x in each["qas"]]
    assert near_dedup(tmp_path, pairs).rows_written >= len(pairs) - 30


def test_joining_a_null_is_a_bad_row_and_the_advice_works(tmp_path):
    path = write(
        tmp_path / "a.jsonl",
        [{"title": "T", "body": "one"}, {"title": None, "body": "two"}, {"body": "3"}],
    )
    with pytest.raises(DataError, match=r"(?s)line 2.*'title' is null.*concat"):
        jobs.build(tmp_path, "lm", path, tokenizer="bytes", set="text=title || chr(10) || body")
    joined = jobs.build(
        tmp_path, "lm", path, tokenizer="bytes", set="text=concat(title, chr(10), body)"
    )
    assert texts(jobs.rows(joined)) == ["T\none", "\ntwo", "\n3"]


def test_hash_is_the_start_of_md5_and_the_manifest_names_the_libraries(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", rows := [f"Row number {n}" for n in range(40)])
    dataset = jobs.build(tmp_path, "lm", path, tokenizer="bytes", where="hash(text) % 100 < 30")
    wanted = [x for x in rows if int(hashlib.md5(x.encode()).hexdigest()[:16], 16) % 100 < 30]
    assert texts(jobs.rows(dataset)) == wanted
    assert dataset.manifest.builds[0].versions["duckdb"] == version("duckdb")


def test_a_language_goes_by_any_of_its_codes(tmp_path):
    rows = ["Jeg har bodd i denne byen i mange år, og jeg liker den veldig godt.", PROSE["de"]]
    rows.append("Ang mga bata ay naglalaro sa labas ng bahay habang umuulan nang malakas.")
    path = write_jsonl(tmp_path / "a.jsonl", rows)
    assert (
        texts(jobs.rows(jobs.build(tmp_path, "lm", path, tokenizer="bytes", language="nb,fil")))
        == rows[::2]
    )
