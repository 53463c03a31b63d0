"""`fixloop.size`: search, confirm on fresh seeds, and search again if that fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field
from threadpoolctl import threadpool_limits

from fixloop.ablation import workers as pools
from fixloop.ablation.sizing.bench import Bench, Case
from fixloop.ablation.sizing.cases import (
    cases_of,
    choose_scope,
    seeds_of,
    setting_names,
    unused_seeds,
)
from fixloop.ablation.sizing.causes import LostBit, lost_bit
from fixloop.ablation.sizing.design import Design
from fixloop.ablation.sizing.remarks import design_remarks, float_failure, scope_remarks
from fixloop.ablation.sizing.result import Confirmation, Sizing, Status
from fixloop.ablation.sizing.search import Search
from fixloop.ablation.study import Source, Study, load_study
from fixloop.formats.exact import MAX_WIDTH
from fixloop.formats.fixed import parse_format
from fixloop.formats.precision import ROLES
from fixloop.settings import Settings

MAX_SEEDS = 1000


class _Effort(Settings):
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    fresh: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    rounds: Annotated[int, Field(ge=1, le=20)]
    workers: Annotated[int, Field(ge=1, le=pools.MAX_WORKERS)] | None


def size(
    study: Source,
    *,
    run: str | None = None,
    seeds: int = 40,
    fresh: int = 20,
    rounds: int = 4,
    rounding: str = "AP_RND",
    overflow: str = "AP_SAT",
    workers: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Sizing:
    """Find narrow formats with which a study still recovers. Its own `precision` is ignored.

    Args:
        study: a study file, a built-in study's name, or the keys of a study file.
        run: size only for the settings of the runs that match this name; * stands for any text.
        seeds: search on the study's seeds, and on further ones up to this many.
        fresh: confirm on this many seeds that the search has not seen.
        rounds: after a failed confirmation, its seeds join the search; do so up to this often.
        rounding, overflow: the modes of every word.
    """
    effort = _Effort.parse({"seeds": seeds, "fresh": fresh, "rounds": rounds, "workers": workers})
    modes = parse_format(f"ap_fixed<8,4,{rounding},{overflow}>")
    chosen = load_study(study).select(run) if run else load_study(study)
    count = effort.workers or pools.available_cores()
    # Threads, as the cases' data are shared and a search needs each answer before its next question.
    with threadpool_limits(1), pools.threads(count) if count > 1 else pools.inline(None) as pool:
        sizer = _Sizer(Bench(pool, count), chosen, effort, progress)
        return sizer.size(modes.rounding, modes.overflow)


class _Sizer:
    def __init__(
        self, bench: Bench, study: Study, effort: _Effort, progress: Callable[[int, int], None]
    ) -> None:
        self._bench, self._effort, self._progress = bench, effort, progress
        self._scope = choose_scope(bench, study)
        self._unused = unused_seeds(study)
        self._cases = list(self._scope.cases)
        self._search = Search(bench, self._report)
        self._lost_bits: list[LostBit] = []
        self._confirmations: list[Confirmation] = []
        self._remarks = list(scope_remarks(self._scope))

    def size(self, rounding: str, overflow: str) -> Sizing:
        if self._scope.float_fails:
            return self._result("float_fails", float_failure(self._scope))
        wide = Design.wide(
            rounding, overflow, bias=any(it.recipe.bias for it in self._scope.settings)
        )
        design = self._first_design(wide)
        if design is None:
            return self._result(
                "no_design",
                f"Float recovers, but no design that was tried does, up to words of {MAX_WIDTH} bits.",
            )
        return self._explained(self._confirmed(design))

    def _first_design(self, wide: Design) -> Design | None:
        more = self._new_cases(max(self._effort.seeds - len(seeds_of(self._scope.cases)), 0))
        hopeless = seeds_of([it.case for it in self._bench.outcomes(None, more) if not it.passed])
        if hopeless:
            self._remarks.append(
                f"Float itself fails on {len(hopeless)} of {len(seeds_of(self._scope.cases + more))} seeds, "
                "which were left out of the search. No word length cures that."
            )
        design = self._find([case for case in more if case.cell.seed not in hopeless], wide)
        if design is None and (design := self._find([], wide)):
            self._remarks.append(
                "No design passed all further seeds, so only the study's own were searched."
            )
        return design

    def _confirmed(self, design: Design) -> Design:
        """Confirm, and search again after each failure. Return the last design that was tried."""
        while True:
            cases = self._new_cases(self._effort.fresh)
            confirmation = self._confirm(design, cases)
            self._confirmations.append(confirmation)
            if not confirmation.failed_seeds or len(self._confirmations) == self._effort.rounds:
                return design
            fair = [case for case in cases if case.cell.seed not in confirmation.float_fails]
            again = self._find(fair, design)
            if again is None:
                return design
            design = again

    def _confirm(self, design: Design, cases: Sequence[Case]) -> Confirmation:
        failed = [it.case for it in self._bench.outcomes(design, cases) if not it.passed]
        ours = seeds_of([it.case for it in self._bench.outcomes(None, failed) if it.passed])
        shared = [seed for seed in seeds_of(failed) if seed not in ours]
        return Confirmation(design.precision, design.bits, seeds_of(cases), ours, shared)

    def _find(self, more: list[Case], start: Design) -> Design | None:
        """Search on `more` cases too. Only a search that succeeds leaves its mark."""
        design = self._search.find(self._cases + more, start)
        if design:
            self._cases += more
            self._lost_bits = [
                lost_bit(self._bench, design, end, self._search.witnesses.get(end))
                for end in sorted(design.ends(), key=lambda end: ROLES.index(end.role))
            ]
        return design

    def _report(self) -> None:
        """How many runs are left is unknown; a search seldom needs more than a hundred a case."""
        runs = self._bench.runs
        self._progress(runs, max(100 * len(self._cases), runs + runs // 10))

    def _new_cases(self, seeds: int) -> list[Case]:
        return cases_of(self._scope.settings, list(islice(self._unused, seeds)))

    def _explained(self, design: Design) -> Sizing:
        self._remarks += design_remarks(self._bench, design, self._cases)
        last = self._confirmations[-1]
        tried = f"recovers on {last.recovered} of {len(last.seeds)} fresh seeds"
        tried += (
            f"; float fails on {len(last.float_fails)} of the others too"
            if last.float_fails
            else ""
        )
        if last.passed:
            result = self._result("confirmed", f"Confirmed: the design {tried}.")
        else:
            advice = "Search on more seeds, or allow more rounds."
            result = self._result("unconfirmed", f"NOT confirmed: the design {tried}. {advice}")
        self._progress(self._bench.runs, self._bench.runs)
        worst = max(it.error for it in self._bench.outcomes(design, self._cases))
        return replace(result, design=design, worst_error=worst, lost_bits=self._lost_bits)

    def _result(self, status: Status, message: str) -> Sizing:
        return Sizing(
            status,
            message,
            controller=self._scope.cases[0].plan.loop.controller.name,
            settings=setting_names(self._scope.settings),
            error_target=max(cell.recipe.error_target for cell in self._scope.settings),
            search_seeds=seeds_of(self._cases),
            runs=self._bench.runs,
            confirmations=self._confirmations,
            remarks=self._remarks,
        )
