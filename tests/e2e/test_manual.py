"""The manual names only what sbx has, and all that it has. tests/manual runs the examples."""

import re

from manual_pages import CHECKOUT, MAN_PAGES, PAGES, examples_of, help_texts, source_of

OPTION = re.compile(r"(?<![\w=-])--?[a-z][a-z0-9-]*")
# What follows one of these belongs to another command.
END_OF_COMMAND = re.compile(r" -- |[|;&)#]|\$\(")
# The page that defines the keys of each section.
KEYS_PAGES = {
    "Host": "sbx.conf.5",
    "Image": "sbx.recipe.5",
    "Sandbox": "sbx.job.5",
    "Source": "sbx.source.5",
}


def options_of(verb):
    """`sbxctl image` is a program of its own, with one help text for all of its verbs."""
    texts = help_texts()
    text = texts.get(verb, "") + (texts["image"] if verb.startswith("image ") else "")
    rows = re.findall(r"(?m)^ +((?:-\w, )?--[a-z0-9-]+)", text)
    return {"--help", "--json", *OPTION.findall(" ".join(rows))}


def all_verbs():
    of_image = re.findall(r"(?m)^sbxctl (image [a-z-]+)", help_texts()["image"])
    return {*help_texts(), *of_image} - {"", "image"}


def unknown_words(example):
    """Returns the verbs and options of sbxctl that an example uses and sbxctl lacks."""
    unknown = []
    for rest in re.findall(r"(?=sbxctl +([a-z].*))", example.replace("\\\n", " ")):
        command = END_OF_COMMAND.split(re.sub(r"'[^']*'", "TEXT", rest))[0]
        words = command.split()
        verbs = {words[0], " ".join(words[:2])} & all_verbs()
        if not verbs:
            unknown.append(words[0])
            continue
        unknown += sorted(set(OPTION.findall(command)) - options_of(verbs.pop()))
    return unknown


def documented_keys(section):
    return set(re.findall(r"\*([A-Z]\w+)=", source_of(KEYS_PAGES[section])))


def test_the_examples_use_only_verbs_and_options_that_exist():
    assert unknown_words("sbxctl rum; sbxctl list --cold | jq -r .") == ["rum", "--cold"]
    examples = [(page, example) for page in PAGES for example in examples_of(page)]
    assert len(examples) > 150
    assert [(page, *words) for page, text in examples if (words := unknown_words(text))] == []


def test_the_examples_use_only_keys_that_exist():
    used = {
        (section, key)
        for page in MAN_PAGES
        for example in examples_of(page)
        for section, lines in re.findall(r"(?m)^\[(\w+)\]\n((?:\w.*\n)+)", example)
        for key in re.findall(r"(?m)^(\w+)=", lines)
        if section in KEYS_PAGES
    }
    assert len(used) > 30
    assert [(section, key) for section, key in used if key not in documented_keys(section)] == []


def test_every_verb_and_option_is_in_the_manual():
    in_sbxctl = re.sub(r"\*", "", source_of("sbxctl.1").partition("# VERBS")[2])
    assert [verb for verb in all_verbs() if not re.search(rf"\b{verb}\b", in_sbxctl)] == []
    documented = set(OPTION.findall("".join(map(source_of, MAN_PAGES))))
    assert {option for verb in all_verbs() for option in options_of(verb)} - documented == set()


def test_the_manual_has_each_key_of_the_parser_and_no_other():
    table = (CHECKOUT / "lib/config/key-table.c").read_text()
    keys = set(re.findall(r'\[KEY_\w+\] = \{"(\w+)"', table))
    pages = source_of("sbx.job.5") + source_of("sbx.conf.5")
    # A key is defined at the start of a paragraph that has an indented body, or in a table.
    headings = re.findall(r"(?m)^\*[A-Z]\w+=.*(?=\n\t)(?<!:)|^\|  \*\w+=\*$", pages)
    defined = set(re.findall(r"\*([A-Z]\w+)=", " ".join(headings)))
    assert defined == keys


def test_sbx_7_leads_to_every_page_and_no_page_refers_to_a_missing_one():
    def named_in(text):
        return {f"{name}.{part}" for name, part in re.findall(r"\*(sbx[^*\s]*)\*\((\d)\)", text)}

    guide = source_of("sbx.7").partition("# WHERE TO READ ON")[2].partition("\n# ")[0]
    assert named_in(guide) == set(MAN_PAGES) - {"sbx.7"}
    assert named_in("".join(map(source_of, MAN_PAGES))) == set(MAN_PAGES)


def test_every_page_with_examples_has_a_test_that_runs_them():
    tests = "".join(path.read_text() for path in CHECKOUT.glob("tests/manual/test_*.py"))
    opened = set(re.findall(r'open_page\("([^"]+)"\)', tests))
    assert opened == {page for page in PAGES if examples_of(page)}
