"""`fixloop.size`: search, add guard bits, confirm, and try again if that fails."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field
from threadpoolctl import threadpool_limits

from fixloop.allocator import keep_freed_memory
from fixloop.formats.fixed import Format, parse_format
from fixloop.progress import Progress, silent
from fixloop.settings import Settings
from fixloop.sizing import remarks
from fixloop.sizing.bench import Bench
from fixloop.sizing.bounds import numbers_of, safe_tensors
from fixloop.sizing.cases import Case, seeds_of
from fixloop.sizing.confidence import risk_of_round
from fixloop.sizing.confirmation import Confirmation, confirm
from fixloop.sizing.constraints import Constraints
from fixloop.sizing.design import Design
from fixloop.sizing.designer import Designer, NoDesign, Proposal
from fixloop.sizing.judging import Attempt
from fixloop.sizing.material import Generated, Material, Recorded
from fixloop.sizing.result import Sizing, Status
from fixloop.sizing.roles import in_fixed_point, wide_words
from fixloop.sizing.scope import choose_scope, chosen_runs, setting_names, unused_seeds
from fixloop.sizing.sharing import shared_runs
from fixloop.studies.loading import Source, load_study
from fixloop.studies.size_keys import SizeKeys
from fixloop.studies.study import Study
from fixloop.sweeps.workers import worker_count

MAX_SEEDS, MAX_FRESH = 200, 1000
_SEEDS, _FRESH = 40, 125
_TYPICAL_RUNS = 3000


class _Options(Settings):
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] | None
    fresh: Annotated[int, Field(ge=1, le=MAX_FRESH)] | None
    rounds: Annotated[int, Field(ge=1, le=20)]
    guard: Annotated[int, Field(ge=0, le=8)]


def size(
    study: Source,
    *,
    run: str | None = None,
    seeds: int | None = None,
    fresh: int | None = None,
    rounds: int = 4,
    guard: int = 1,
    rounding: str = "AP_RND",
    overflow: str = "AP_SAT",
    pin: Mapping[str, str | int] | None = None,
    widths: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Sizing:
    """Find cheap formats that are safe for a study. Its own `precision` is ignored.

    Args:
        study: a TOML file, a dict of its keys, "exp001" or "exp002".
        run: size only for the settings of the runs that match this name; * stands for any text.
            By default all, but for a built-in study only the streaming ones.
        seeds: search on the study's seeds, and on further ones up to this many. By default 40,
            or as few as 10 if the runs are long.
        fresh: confirm on this many seeds that the search has not seen. By default 125, or as few
            as 10. A data file is confirmed on unseen stretches instead.
        rounds: the most confirmations. One that fails leads to a safer design.
        guard: the guard bits.
        rounding, overflow: the modes of every word.
        pin: for a role, its whole format or its width, as in {"input": 12}.
        widths: those that words may have, or such a list for each role. Both of these replace
            the keys of the study's [size] table, role by role.
        workers: the most runs that go at once; by default, one a core. It changes no result.
    """
    modes = parse_format(f"ap_fixed<16,6,{rounding},{overflow}>")
    options = _Options.parse({"seeds": seeds, "fresh": fresh, "rounds": rounds, "guard": guard})
    count = worker_count(workers)
    chosen = chosen_runs(load_study(study), run)
    keys = chosen.heading.size.updated(pin, widths)
    keep_freed_memory()
    with threadpool_limits(1), shared_runs(chosen, count) as attempts:
        return _Sizer(Bench(attempts), chosen, options, modes, progress).size(keys)


def _least_accuracy(attempts: Sequence[Attempt]) -> float | None:
    runs = (it.evidence for it in attempts if it.evidence and it.evidence.classifies)
    return min((max(1 - it.error, 0) for it in runs), default=None)


class _Sizer:
    def __init__(
        self, bench: Bench, study: Study, options: _Options, modes: Format, progress: Progress
    ) -> None:
        self._bench, self._options, self._progress = bench, options, progress
        self._scope = choose_scope(bench, study)
        self._unused = unused_seeds(study)
        self._modes = modes
        self._confirmations: list[Confirmation] = []
        self._remarks = list(remarks.on_scope(self._scope))

    def size(self, keys: SizeKeys) -> Sizing:
        constraints = Constraints.of_keys(keys, wide_words(in_fixed_point(self._scope.loop)))
        if self._scope.float_fails:
            return self._result("float_fails", remarks.float_failure(self._scope))
        material = self._material()
        designer = self._designer(material, constraints)
        try:
            proposal = designer.propose(self._options.guard)
        except NoDesign as error:
            self._remarks += designer.remarks
            return self._result("no_design", str(error))
        proposal = self._confirmed(proposal, designer, material)
        self._remarks += designer.remarks + proposal.remarks
        return replace(
            self._finished(proposal),
            wide_bits=designer.wide.bits,
            costs=(designer.pricing.cost(proposal.design), designer.pricing.cost(designer.wide)),
        )

    def _material(self) -> Material:
        if self._scope.has_file:
            return Recorded(self._scope, self._unused, self._bench)
        return Generated(self._scope, self._unused)

    def _designer(self, material: Material, constraints: Constraints) -> Designer:
        wanted = self._options.seeds or min(self._scope.affordable_seeds, _SEEDS)
        cases = material.search_cases(max(wanted - len(seeds_of(self._scope.cases)), 0))
        self._remarks += remarks.on_cases(self._bench.attempts(None, cases))
        data_cases = material.data_cases(self._bench.passes(None, cases))
        return Designer(
            self._bench, self._scope, cases, data_cases, self._modes, constraints, self._report
        )

    def _confirmed(self, proposal: Proposal, designer: Designer, material: Material) -> Proposal:
        """Return the last proposal that was tried."""
        while True:
            failed = self._confirm(proposal, material)
            is_last = len(self._confirmations) == self._options.rounds
            if self._confirmations[-1].passed or is_last or not failed:
                return proposal
            try:
                proposal = self._safer(failed, designer, material)
            except NoDesign as error:
                self._remarks.append(f"There is no safer design to try. {error}")
                return proposal

    def _safer(self, failed: Sequence[Case], designer: Designer, material: Material) -> Proposal:
        if isinstance(material, Generated):
            designer.insist_on(failed)
            return designer.propose(self._options.guard)
        # The stretches serve again, so the next design must owe nothing to them.
        return designer.propose(self._options.guard + len(self._confirmations))

    def _confirm(self, proposal: Proposal, material: Material) -> list[Case]:
        fresh = self._options.fresh or min(self._scope.affordable_seeds, _FRESH)
        risk = risk_of_round(len(self._confirmations) + 1, self._options.rounds)
        examination = material.examination(fresh)
        confirmation, failed = confirm(
            self._bench, proposal.design, examination, self._scope.cases, material.unit, risk
        )
        self._confirmations.append(confirmation)
        self._report()
        return failed

    def _report(self) -> None:
        """How many runs are left is unknown, so the total is a guess that grows."""
        runs = self._bench.runs
        self._progress(runs, max(_TYPICAL_RUNS, runs + runs // 10))

    def _finished(self, proposal: Proposal) -> Sizing:
        whole = self._scope.cases + [case for case in proposal.cases if not case.excerpt]
        attempts = self._bench.attempts(proposal.design, list(dict.fromkeys(whole)))
        self._remarks += remarks.on_learning(self._scope, proposal.cases)
        self._remarks += remarks.on_design(proposal.design, self._scope, attempts)
        self._progress(self._bench.runs, self._bench.runs)
        last = self._confirmations[-1]
        return replace(
            self._result("confirmed" if last.passed else "unconfirmed", last.sentence()),
            design=proposal.design,
            narrowest=proposal.narrowest,
            worst_error=max(attempt.error for attempt in attempts),
            worst_accuracy=_least_accuracy(attempts),
            lost_bits=proposal.lost_bits,
            cannot_overflow=self._safe_tensors(proposal.design),
            search_seeds=seeds_of([case for case in proposal.cases if case.is_as_given]),
        )

    def _safe_tensors(self, design: Design) -> list[str]:
        """Those that are safe in every setting."""
        loops = (case.start.outline(design.precision)[0] for case in self._scope.cases)
        first, *others = (safe_tensors(it.program, it.formats, numbers_of(it)) for it in loops)
        return [str(place) for place in first if all(place in safe for safe in others)]

    def _result(self, status: Status, message: str) -> Sizing:
        own = [it.evidence for it in self._bench.attempts(None, self._scope.cases) if it.evidence]
        goals = [1 - it.target * it.variance for it in own if it.classifies]
        return Sizing(
            status,
            message,
            controller=self._scope.cases[0].start.outline()[0].controller.name,
            settings=setting_names(self._scope.settings),
            error_target=max(it.target for it in own),
            accuracy_target=max(goals, default=None),
            search_seeds=seeds_of(self._scope.cases),
            runs=self._bench.runs,
            confirmations=self._confirmations,
            remarks=self._remarks,
        )
