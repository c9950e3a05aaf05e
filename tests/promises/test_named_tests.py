"""The tests that the manual names exist, and the page of claims says truly which lanes run them.

These tests only read the checkout, so they also run without a lab.
"""

import ast
import functools
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
TESTS = CHECKOUT / "tests"
CLAIMS = CHECKOUT / "docs/security.md"
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("man/*.scd")]

TEST = re.compile(
    r"(?:\btests/(?P<folder>\w+)/)?\b(?P<file>test_\w+\.py|test-[\w-]+\.c)\b"
    r"(?:::(?P<name>\w+))?(?P<full>` \(full\))?"
)
FUZZ_TARGET = re.compile(r"fuzz\s+target\s+[`*]([\w-]+)")
# No default lane runs these folders, or a test that has one of these in a decorator.
FULL_FOLDERS = {"fleet", "package", "recipes"}
FULL_DECORATORS = ("pytest.mark.slow", "pytest.mark.skipif(CPU != 'aarch64'")


@functools.cache
def cases_in(path):
    """Maps each test in a file to whether it runs only under --full."""
    text = path.read_text()
    if path.suffix == ".c":
        return dict.fromkeys(re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", text), False)
    module_is_slow = re.search(r"(?m)^pytestmark = .*pytest\.mark\.slow", text) is not None
    all_are_full = module_is_slow or path.parent.name in FULL_FOLDERS
    return {
        node.name: all_are_full or any(map(is_for_full_lanes, node.decorator_list))
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    }


def is_for_full_lanes(decorator):
    return ast.unparse(decorator).startswith(FULL_DECORATORS)


def cases_named_by(mention):
    """Returns what cases_in() says of each test that is meant. A file alone means all in it."""
    paths = TESTS.glob(f"{mention['folder'] or '*'}/{mention['file']}")
    tests = (test for path in paths for test in cases_in(path).items())
    return [is_full for name, is_full in tests if mention["name"] in (name, None)]


def rows_of_tables(text, first_heading):
    """Returns the cells of each row, from every table whose first column has that heading."""
    tables = re.findall(rf"(?m)^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", text)
    return [row.strip("| ").split(" | ") for table in tables for row in table.splitlines()]


def missing_names(text):
    targets = FUZZ_TARGET.findall(text)
    missing = [mention[0] for mention in TEST.finditer(text) if not cases_named_by(mention)]
    return missing + [name for name in targets if not (TESTS / f"fuzz/fuzz-{name}.c").exists()]


def faults_of_claim(proof):
    """Returns what is wrong with the cell that names a claim's tests."""
    mentions = list(TEST.finditer(proof))
    faults = [f"{name} lacks its file" for name in re.findall(r"`(test_\w+)`", proof)]
    for mention in mentions:
        is_full = all(cases_named_by(mention))
        if is_full != bool(mention["full"]):
            faults.append(f"{mention['name']} {'needs' if is_full else 'must not have'} (full)")
    # Only --full builds the package, so a claim about the package can have no other test.
    if not any(not each["full"] or each["file"] == "test_package.py" for each in mentions):
        faults.append("no default lane tests it")
    return faults


def test_every_test_and_fuzz_target_that_a_page_names_exists():
    assert CLAIMS in PAGES
    missing = {page.name: missing_names(page.read_text()) for page in PAGES}
    assert {page: names for page, names in missing.items() if names} == {}


def test_the_table_of_fuzz_targets_has_them_all():
    rows = [row for page in PAGES for row in rows_of_tables(page.read_text(), r"target \| parses")]
    targets = [path.stem.removeprefix("fuzz-") for path in TESTS.glob("fuzz/fuzz-*.c")]
    assert sorted(row[0].strip("`") for row in rows) == sorted(targets) != []


def test_every_claim_has_a_test_in_a_default_lane():
    claims = rows_of_tables(CLAIMS.read_text(), "claim")
    assert len(claims) > 100
    faults = {claim: faults_of_claim(proof) for claim, proof in claims}
    assert {claim: found for claim, found in faults.items() if found} == {}


@pytest.mark.parametrize(
    "wrong",
    [
        "test_jail.py::test_the_vmm",
        "test_files.py::test_the_vmm_is_jailed",
        "tests/sdk/test_jail.py",
        "test_absent.py",
        "test-build.c::test_absent",
        "the fuzz target `absent`",
    ],
)
def test_a_wrong_name_is_reported(wrong):
    assert len(missing_names(wrong)) == 1


@pytest.mark.parametrize(
    ("proof", "fault"),
    [
        ("the fuzz target `tree`", "no default lane"),
        ("`test_jail.py`, `test_the_vmm_is_jailed`", "lacks its file"),
        ("`test_jail.py::test_the_vmm_is_jailed` (full)", "must not have (full)"),
        ("`test_clones.py::test_the_audit_of_fifty`", "needs (full)"),
        ("`test_clones.py::test_the_audit_of_fifty` (full)", "no default lane"),
    ],
)
def test_a_claim_that_is_badly_proved_is_reported(proof, fault):
    assert fault in faults_of_claim(proof)[0]
