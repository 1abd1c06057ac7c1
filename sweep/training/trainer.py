"""The training loop: one stream of batches, and every run of a share stepping on each batch in turn."""

import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import torch

from sweep.base.errors import GraphError, StorageError, describe
from sweep.planning.job import Assignment
from sweep.store.records import Progress
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore
from sweep.training.device import Compute, is_out_of_memory, offer_profile
from sweep.training.evaluate import Evaluation
from sweep.training.finish import finish
from sweep.training.graphs import Recorder, recorder_for
from sweep.training.member import Member
from sweep.training.scoring import Scorer
from sweep.training.stopwatch import Stopwatch
from sweep.training.stream import Batch, TrainingStream, ValidationStream

FINITE_CHECK_STEPS = 100
PROGRESS_SECONDS = 1.0


def train_share(work: Assignment) -> None:
    """Train the runs that no other worker holds, until each is done or failed, or a stop is asked for."""
    store = SweepStore(work.job.out)
    profile = store.settle_profile(offer_profile(work.device))
    compute = Compute.start(work.device, profile, deterministic=work.share[0].spec.recipe.deterministic)
    with ExitStack() as stack:
        folders = [folder for folder in store.folders(work.share) if stack.enter_context(folder.claim())]
        if folders:
            writer = stack.enter_context(ThreadPoolExecutor(1))
            cohort = Cohort(work, compute)
            for folder in folders:
                with cohort.isolating_failure(folder):
                    cohort.members.append(Member(folder, work.job, compute, writer, cohort.graphs))
            cohort.train()


class Cohort:
    def __init__(self, work: Assignment, compute: Compute) -> None:
        job, cache, loaders = work.job, work.cache, work.loaders
        spec = work.share[0].spec
        recipe, self._data = spec.recipe, cache.dataset.audit
        self.members: list[Member] = []
        self._job, self._compute, self._cache, self._should_stop = job, compute, cache, work.should_stop
        self._stream = TrainingStream(cache.images("train", recipe.imgsz), self._data.names, spec, compute, loaders)
        self._validation = ValidationStream(cache.images("val", recipe.imgsz), spec, compute, loaders)
        self._scorer = Scorer(self._validation.split, len(self._data.names))
        self.graphs = (work.why_eager or recorder_for(recipe)) if compute.is_cuda else None
        self._stopwatch = Stopwatch(on_gpu=compute.is_cuda)
        self._started = self._saved = time.monotonic()
        self._reported = -PROGRESS_SECONDS
        self._steps_taken = self._laps_a_step = 0

    def train(self) -> None:
        """Members that are ahead, after an uneven stop, wait until the stream reaches their step."""
        self._started = self._saved = time.monotonic()
        self._stopwatch.lap(())
        while self.members and not self._should_stop():
            if due := [member for member in self.members if member.needs_validation]:
                self._validate(due)
            elif trained := next((member for member in self.members if member.is_trained), None):
                with self.isolating_failure(trained.folder):
                    trained.wait()
                    finish(trained.learner, trained.checkpoints, trained.folder, self._cache, SweepStore(self._job.out))
                    self.members.remove(trained)
                self._stopwatch.lap(())
            else:
                self._step()
                if time.monotonic() - self._saved > self._job.checkpoint_seconds:
                    self._save()
        self._save()
        for member in self._each(self.members):
            with self.isolating_failure(member.folder):
                member.wait()

    def _step(self) -> None:
        step = min(member.step for member in self.members)
        due = [member for member in self.members if member.step == step]
        self._stopwatch.settle(but_last=self._laps_a_step)  # a GPU works on the last batch while this one is fetched
        batch = self._stream.batch(step)
        self._stopwatch.lap(due)
        in_turn = self._step_side_by_side(due, batch)
        for member in self._each(in_turn):
            with self.isolating_failure(member.folder):
                member.learner.train_step(batch)
            self._stopwatch.lap([member])
        for member in self._each(due):
            with self.isolating_failure(member.folder):
                member.raise_if_write_failed()
                if member.step % FINITE_CHECK_STEPS == 0 or member.needs_validation:
                    member.learner.check_finite()
        self._laps_a_step = 1 + len(in_turn) + (len(in_turn) < len(due))
        self._steps_taken += len(due)
        self._report_progress()

    def _step_side_by_side(self, due: list[Member], batch: Batch) -> list[Member]:
        """Step those members that can, each on its lane, and return the others."""
        lanes = {member: lane for member in due if (lane := member.learner.lane_for(batch))}
        if lanes and isinstance(self.graphs, Recorder):
            with self.graphs.side_by_side(batch):
                for member, lane in lanes.items():
                    with self.isolating_failure(member.folder), torch.cuda.stream(lane.stream):
                        member.learner.train_step(batch)
            self._stopwatch.lap(list(lanes), [m.learner.graphs.seconds for m in lanes if m.learner.graphs])
        return [member for member in due if member not in lanes]

    def _validate(self, due: list[Member]) -> None:
        evaluations = {member: Evaluation(member.learner, self._validation.split, self._scorer.limit) for member in due}
        for batch in self._validation:
            self._stopwatch.lap(due)
            for member in self._each(due):
                with self.isolating_failure(member.folder):
                    evaluations[member].add(batch)
                self._stopwatch.lap([member])
            if self._should_stop():
                return
        self._stopwatch.settle()
        for member in self._each(due):
            with self.isolating_failure(member.folder):
                member.close_epoch(evaluations[member], self._scorer)
        self._saved = time.monotonic()

    def _save(self) -> None:
        self._stopwatch.settle()
        for member in self._each(self.members):
            with self.isolating_failure(member.folder):
                member.save_if_ahead()
        self._saved = time.monotonic()

    def _each(self, members: Sequence[Member]) -> Iterator[Member]:
        """Those that have not failed in the meantime."""
        return (member for member in list(members) if member in self.members)

    @contextmanager
    def isolating_failure(self, folder: RunFolder) -> Iterator[None]:
        """An error inside fails this run alone."""
        try:
            yield
        except (StorageError, GraphError):
            raise
        except Exception as error:
            if is_out_of_memory(error) and isinstance(self.graphs, Recorder) and self.graphs.holds_memory:
                raise GraphError("the GPU ran out of memory beside the graphs") from error
            # If the error broke the whole device, this raises, and the share starts again in a new process.
            self._compute.synchronize()
            self.members = [member for member in self.members if member.folder is not folder]
            folder.log(traceback.format_exc())
            memory = f"out of memory at batch {folder.run.spec.recipe.batch}. Free the device, or lower batch."
            folder.write_failure(memory if is_out_of_memory(error) else describe(error))

    def _report_progress(self) -> None:
        now = time.monotonic()
        if now - self._reported < PROGRESS_SECONDS:
            return
        self._reported = now
        pace = (now - self._started) / self._steps_taken  # seconds for one member's step, validation included
        left = pace * sum(member.learner.schedule.steps - member.step for member in self.members)
        for member in self.members:
            schedule = member.learner.schedule
            speed = self._data.splits["train"].images / schedule.per_epoch / pace / len(self.members)
            member.folder.write_progress(
                Progress(
                    step=member.step,
                    steps=schedule.steps,
                    images_per_second=speed,
                    seconds_left=left,
                    why_eager=member.why_eager,
                )
            )
