"""`fixloop.size`: search, confirm on fresh seeds, and search again if that fails."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field
from threadpoolctl import threadpool_limits

from fixloop.formats.exact import ENGINE_WIDTH
from fixloop.formats.fixed import parse_format
from fixloop.formats.precision import ROLES
from fixloop.progress import Progress, silent
from fixloop.settings import Settings
from fixloop.sizing import remarks
from fixloop.sizing.bench import Bench, Case
from fixloop.sizing.cases import (
    cases_of,
    choose_scope,
    chosen_runs,
    seeds_of,
    setting_names,
    unused_seeds,
)
from fixloop.sizing.causes import LostBit, lost_bit
from fixloop.sizing.design import Design
from fixloop.sizing.result import Confirmation, Sizing, Status
from fixloop.sizing.search import Search
from fixloop.studies.study import Source, Study, load_study
from fixloop.sweeps import workers as pools

MAX_SEEDS = 200
_SEEDS, _FRESH = 40, 20


class _Options(Settings):
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] | None
    fresh: Annotated[int, Field(ge=1, le=MAX_SEEDS)] | None
    rounds: Annotated[int, Field(ge=1, le=20)]
    rounding: str
    overflow: str


def size(
    study: Source,
    *,
    run: str | None = None,
    seeds: int | None = None,
    fresh: int | None = None,
    rounds: int = 4,
    rounding: str = "AP_RND",
    overflow: str = "AP_SAT",
    workers: int | None = None,
    progress: Progress = silent,
) -> Sizing:
    """Find narrow formats with which a study still recovers. Its own `precision` is ignored.

    Args:
        study: a TOML file, a dict of its keys, "exp001" or "exp002".
        run: size only for the settings of the runs that match this name; * stands for any text.
            By default all, but for a built-in study only the streaming ones.
        seeds: search on the study's seeds, and on further ones up to this many. By default 40,
            or as few as 5 if the runs are long.
        fresh: confirm on this many seeds that the search has not seen. By default 20, or fewer.
        rounds: the most confirmations. After one that fails, its seeds join the search.
        rounding, overflow: the modes of every word.
        workers: how many runs go at once; by default, one a core. It changes no result.
    """
    modes = parse_format(f"ap_fixed<16,6,{rounding},{overflow}>")
    given = {"seeds": seeds, "fresh": fresh, "rounds": rounds}
    options = _Options.parse({**given, "rounding": modes.rounding, "overflow": modes.overflow})
    count = pools.worker_count(workers)
    chosen = chosen_runs(load_study(study), run)
    # Threads: the cases' data are shared, and the search waits for every few runs.
    with threadpool_limits(1), pools.threads(count) if count > 1 else pools.inline(None) as pool:
        return _Sizer(Bench(pool, count), chosen, options, progress).size()


class _Sizer:
    def __init__(self, bench: Bench, study: Study, options: _Options, progress: Progress) -> None:
        self._bench, self._options, self._progress = bench, options, progress
        self._scope = choose_scope(bench, study)
        self._unused = unused_seeds(study)
        has_bias = any(cell.recipe.bias for cell in self._scope.settings)
        self._wide = Design.wide(options.rounding, options.overflow, bias=has_bias)
        self._widest = self._wide.widened(ENGINE_WIDTH // 4, ENGINE_WIDTH)
        self._search = Search(bench, self._widest, self._report)
        self._further: list[Case] = []
        self._lost_bits: list[LostBit] = []
        self._confirmations: list[Confirmation] = []
        self._remarks = list(remarks.on_scope(self._scope))

    @property
    def _cases(self) -> list[Case]:
        return self._scope.cases + self._further

    def size(self) -> Sizing:
        if self._scope.float_fails:
            return self._result("float_fails", remarks.float_failure(self._scope))
        design = self._find(self._first_further_cases(), self._wide)
        if design is None:
            cause = f"Float recovers, but no design tried does, even with {ENGINE_WIDTH}-bit words."
            return self._result("no_design", cause)
        return self._finished(self._confirmed(design))

    def _first_further_cases(self) -> list[Case]:
        wanted = self._options.seeds or min(self._scope.affordable_seeds, _SEEDS)
        cases = self._new_cases(max(wanted - len(seeds_of(self._scope.cases)), 0))
        if hopeless := seeds_of(self._bench.failures(None, cases)):
            self._remarks.append(
                f"Float itself fails on {len(hopeless)} of {wanted} seeds, which were left out of "
                "the search. That is a fault of the controller or its settings, not of any format."
            )
        return [case for case in cases if case.cell.seed not in hopeless]

    def _confirmed(self, design: Design) -> Design:
        """Confirm, and search again after each failure. Return the last design that was tried."""
        while True:
            cases = self._new_cases(
                self._options.fresh or min(self._scope.affordable_seeds, _FRESH)
            )
            confirmation = self._confirm(design, cases)
            self._confirmations.append(confirmation)
            if not confirmation.failed_seeds or len(self._confirmations) == self._options.rounds:
                return design
            fair = [case for case in cases if case.cell.seed not in confirmation.float_fails]
            again = self._find(self._further + fair, design)
            if again is None:
                return design
            design = again

    def _confirm(self, design: Design, cases: Sequence[Case]) -> Confirmation:
        failed = self._bench.failures(design, cases)
        failed_in_float = self._bench.failures(None, failed)
        ours = seeds_of([case for case in failed if case not in failed_in_float])
        shared = [seed for seed in seeds_of(failed) if seed not in ours]
        return Confirmation(design.precision, design.bits, seeds_of(cases), ours, shared)

    def _find(self, further: list[Case], start: Design) -> Design | None:
        """Search on the study's cases and these. Only a search that succeeds leaves its mark."""
        design = self._search.find(self._scope.cases + further, start)
        if design is None and (fragile := seeds_of(self._bench.failures(self._widest, further))):
            self._remarks.append(remarks.fragile_seeds(fragile))
            return self._find([case for case in further if case.cell.seed not in fragile], start)
        if design:
            self._further = further
            self._lost_bits = [
                lost_bit(self._bench, design, end, self._search.witnesses.get(end))
                for end in sorted(design.ends(), key=lambda end: ROLES.index(end.role))
            ]
        return design

    def _new_cases(self, seeds: int) -> list[Case]:
        return cases_of(self._scope.settings, list(islice(self._unused, seeds)))

    def _report(self) -> None:
        """How many runs are left is unknown, so the total is a guess that grows."""
        runs = self._bench.runs
        self._progress(runs, max(600 + 20 * len(self._cases), runs + runs // 10))

    def _finished(self, design: Design) -> Sizing:
        self._remarks += remarks.on_design(self._bench, design, self._cases)
        worst = max(outcome.error for outcome in self._bench.outcomes(design, self._cases))
        self._progress(self._bench.runs, self._bench.runs)
        last = self._confirmations[-1]
        result = self._result("confirmed" if last.passed else "unconfirmed", last.sentence())
        return replace(result, design=design, worst_error=worst, lost_bits=self._lost_bits)

    def _result(self, status: Status, message: str) -> Sizing:
        return Sizing(
            status,
            message,
            controller=self._scope.cases[0].outline(None)[0].controller.name,
            settings=setting_names(self._scope.settings),
            error_target=max(cell.recipe.error_target for cell in self._scope.settings),
            search_seeds=seeds_of(self._cases),
            runs=self._bench.runs,
            confirmations=self._confirmations,
            remarks=self._remarks,
        )
