from collections import Counter
from random import Random

import pytest

from pawl.domain.errors import UsageError
from pawl.drills.bench.catalog import problem_named
from pawl.drills.bench.injection import values_for
from pawl.drills.lab import LabError
from pawl.drills.mutants.applications import APPLICATIONS, ON_REQUEST, application_named
from pawl.drills.mutants.candidates import Candidate
from pawl.drills.mutants.edits import Edit, edited, sites_of
from pawl.drills.mutants.fields import differing
from pawl.drills.mutants.screening import first_kept
from pawl.drills.mutants.slips import IP_ADDRESS, SLIPS, draw_slip

SHOP = application_named("shop")
every_application = pytest.mark.parametrize("source", [*APPLICATIONS, *ON_REQUEST], ids=lambda source: source.name)


@pytest.fixture(scope="module")
def slips():
    """A few hundred slips of each application, with its manifests."""
    manifests = {source.name: Candidate(source, 1, 1).manifests for source in (*APPLICATIONS, *ON_REQUEST)}
    return {name: (own, [draw_slip(own, Random(n)) for n in range(300)]) for name, own in manifests.items()}


def test_a_name_draws_the_same_mutant_and_another_seed_draws_others():
    assert Candidate(SHOP, 3, 5).mutant == Candidate(SHOP, 3, 5).mutant
    one, other = ({str(Candidate(SHOP, seed, n).mutant.slips[0]) for n in range(10)} for seed in (1, 2))
    assert len(one | other) >= 18


@every_application
def test_slips_reach_every_kind_and_each_changes_only_its_own_object(source, slips):
    manifests, drawn = slips[source.name]
    assert {slip.target.partition("/")[0] for slip in drawn} == {target.partition("/")[0] for target in manifests}
    for slip in drawn:
        mutated = edited(manifests, slip.edits)
        assert [target for target in manifests if mutated.get(target) != manifests[target]] == [slip.target]


def test_every_sort_of_slip_is_made_and_some_lie_inside_files(slips):
    drawn = [slip for _, own in slips.values() for slip in own]
    assert set(Counter(slip.kind for slip in drawn)) == set(SLIPS)
    assert {"mistyped value", "wrong number", "dropped line"} <= {slip.kind for slip in drawn if slip.edits[0].line}


@every_application
def test_no_slip_points_at_another_registry_or_address(source, slips):
    manifests, drawn = slips[source.name]
    known = {found[0] for found in IP_ADDRESS.finditer(str(manifests))} | {"127.0.0.1", "0.0.0.0"}
    for edit in (edit for slip in drawn for edit in slip.edits if edit.operation == "set"):
        assert edit.path[-1] != "image" or edit.new.startswith("localhost/")
        assert {found[0] for found in IP_ADDRESS.finditer(str(edit.new))} <= known


@every_application
def test_the_last_release_is_the_intended_one_but_for_the_slips(source):
    for candidate in first_kept(source, 1, 12, lambda _: True):
        mutant, healthy = candidate.mutant, candidate.manifests
        harmless, faulty, last = mutant.releases(healthy)
        intended = mutant.intended(healthy)
        assert healthy != harmless != faulty != last
        assert {t for t in intended if last.get(t) != intended[t]} == {slip.target for slip in mutant.slips}
        assert differing(healthy, intended) or all("annotations" in edit.path for edit in mutant.innocent)


def test_the_load_generator_is_never_mutated():
    assert not [target for target in Candidate(SHOP, 1, 1).manifests if "loadgen" in target]


def test_edits_to_one_file_and_one_list_do_not_move_each_other():
    config = {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"f": "a\nb\nc\n"}, "list": [1, 2, 3]}
    lines = {site.value: site for site in sites_of(config) if site.line}
    edits = [
        *(lines["a"].edit("add", "# note"), lines["b"].edit("drop"), lines["c"].edit("set", "C")),
        Edit(target="configmap/c", path=("list", 0), operation="drop"),
        Edit(target="configmap/c", path=("list", 2), operation="set", new=4),
    ]
    result = edited({"configmap/c": config}, edits)["configmap/c"]
    assert (result["data"]["f"], result["list"]) == ("a\n# note\nC\n", [2, 4])


def test_only_mutants_with_a_symptom_are_kept_and_a_double_joins_two_of_them():
    kept = first_kept(SHOP, 1, 25, lambda candidate: candidate.number % 2 == 0)
    doubles = [candidate for candidate in kept if candidate.second]
    assert [candidate.number for candidate in kept] == list(range(2, 51, 2))
    assert 0 < len(doubles) < 12
    for double in doubles:
        assert double.second % 2 == 0
        assert double.mutant.slips == tuple(
            Candidate(SHOP, 1, n).mutant.slips[0] for n in (double.number, double.second)
        )
        problem = problem_named(double.name)
        assert len({cause.target for cause in problem.answer}) == 2
        assert values_for(problem, 99) == SHOP.values(1)


def test_the_search_ends_if_nothing_shows_a_symptom():
    with pytest.raises(LabError, match="in a row"):
        first_kept(SHOP, 1, 1, lambda _: False)


@pytest.mark.parametrize("name", ["mutant-shop-1", "mutant-bakery-1-1", "mutant-shop-1-1+1"])
def test_a_name_that_is_no_mutant_is_refused(name):
    with pytest.raises(UsageError, match="there is no"):
        problem_named(name)
