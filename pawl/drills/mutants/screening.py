"""Finds the mutants that show a symptom, by trying one slip after another in a single installation."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from random import Random

from pawl.drills.bench.injection import deployed
from pawl.drills.lab import Lab, LabError
from pawl.drills.mutants.api import RefusedManifestError
from pawl.drills.mutants.applications import MutableApplication
from pawl.drills.mutants.candidates import Candidate
from pawl.drills.mutants.edits import edited
from pawl.drills.mutants.fields import differing
from pawl.drills.mutants.problem import problem_of
from pawl.drills.mutants.shipping import Pipeline
from pawl.drills.mutants.verdicts import Screened, recalled, remember

DOUBLE = 0.2
"""The chance that a mutant also has the slip of an earlier one."""
MOST_IN_VAIN = 100


def select(
    lab: Lab, sources: Sequence[MutableApplication], seed: int, count: int, jobs: int, say: Callable[[str], None]
) -> list[Candidate]:
    """The seed's first `count` mutants that show a symptom, from each application in turn."""
    stopping = threading.Event()

    def share_of(index: int) -> list[Candidate]:
        with ExitStack() as installation:
            screener = Screener(lab, stopping, installation, say)
            return first_kept(sources[index], seed, len(range(index, count, len(sources))), screener.is_kept)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            shares = list(pool.map(share_of, range(len(sources))))
        finally:
            stopping.set()
    return [shares[turn % len(sources)][turn // len(sources)] for turn in range(count)]


def first_kept(
    source: MutableApplication, seed: int, count: int, is_kept: Callable[[Candidate], bool]
) -> list[Candidate]:
    kept: list[Candidate] = []
    number = 0
    while len(kept) < count:
        number += 1
        if number - (kept[-1].number if kept else 0) > MOST_IN_VAIN:
            raise LabError(f"none of {MOST_IN_VAIN} slips in a row showed a symptom in {source.name}")
        if is_kept(candidate := Candidate(source, seed, number)):
            random, partners = Random(f"{candidate.name}/double"), list(filter(candidate.can_join, kept))
            is_double = partners and random.random() < DOUBLE
            kept.append(replace(candidate, second=random.choice(partners).number) if is_double else candidate)
    return kept


class Screener:
    """Screens the candidates of one application and seed. It installs the application only when it has to."""

    def __init__(
        self, lab: Lab, stopping: threading.Event, installation: ExitStack, say: Callable[[str], None]
    ) -> None:
        self._lab, self._stopping, self._installation, self._say = lab, stopping, installation, say
        self._pipeline: Pipeline | None = None
        self._is_disturbed = False

    def is_kept(self, candidate: Candidate) -> bool:
        if not (screened := recalled(self._lab, candidate)):
            screened = self._screen(candidate)
            self._say(
                f"{'Kept' if screened.kept else 'Left out'} {screened.mutant}, {screened.slip}: {screened.reason}"
            )
        return screened.kept

    def _screen(self, candidate: Candidate) -> Screened:
        pipeline = self._healthy(candidate)
        api = pipeline.api
        mutant, healthy = candidate.placed(api.fixture)
        release = edited(healthy, mutant.slips[0].edits)
        touched = {target for target in {*healthy, *release} if healthy.get(target) != release.get(target)}
        try:
            if not differing(api.as_stored(healthy, touched), api.as_stored(release, touched)):
                return remember(self._lab, candidate, False, "it changes nothing that is stored")
            api.as_stored(mutant.intended(healthy), {edit.target for edit in mutant.innocent})
            pipeline.ship(release)
        except RefusedManifestError as error:
            return remember(self._lab, candidate, False, f"it cannot be shipped: {error}")
        symptom = candidate.source.examiner(api.fixture).symptom()
        # A harmless edit is taken back by the next release. An object that comes back may get another address.
        self._is_disturbed = bool(symptom) or release.keys() != healthy.keys()
        return remember(self._lab, candidate, bool(symptom), symptom or "it shows no symptom")

    def _healthy(self, candidate: Candidate) -> Pipeline:
        if self._pipeline is None or (self._is_disturbed and not self._restored(self._pipeline, candidate)):
            self._installation.close()
            problem = replace(problem_of(candidate), application=candidate.source.shipped_by("kubectl"))
            fixture = self._installation.enter_context(deployed(self._lab, problem, candidate.seed, self._stopping))
            self._pipeline = Pipeline(candidate.source.examiner(fixture).api, "kubectl", candidate.placed(fixture)[1])
        self._is_disturbed = False
        return self._pipeline

    def _restored(self, pipeline: Pipeline, candidate: Candidate) -> bool:
        examiner = candidate.source.examiner(pipeline.api.fixture)
        try:
            pipeline.ship(candidate.placed(pipeline.api.fixture)[1])
        except RefusedManifestError:
            return False
        return examiner.recovers()
