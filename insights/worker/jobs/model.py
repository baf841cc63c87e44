"""The job of training a network, or of running inference with it."""

import functools
import gc
import itertools
from abc import abstractmethod

import torch
from msgspec.structs import replace

from insights.results.result import Check, Result, Settings
from insights.runner.protocol import Task
from insights.text import count
from insights.worker import extras, feeds, host_limit, model_cost, tuning
from insights.worker.context import Context
from insights.worker.data import diagnosis, epochs
from insights.worker.failure import Failure, require_finite
from insights.worker.job import Job, Observation
from insights.worker.model import SEED, Model
from insights.worker.network import Batch, Network
from insights.worker.observe import observe, take_step
from insights.worker.reference import ImageReference, NetworkReference
from insights.worker.search import TRIAL_SECONDS
from insights.worker.timing import Work
from insights.worker.trial import Trial
from insights.workloads.spec import MOST_SKIPPED_SHARE


class ModelJob(Job):
    @classmethod
    @abstractmethod
    def build(cls, task: Task) -> Network:
        """On the CPU, in FP32."""

    def cost(self, network: Network) -> model_cost.ModelCost:
        return model_cost.model_cost(network, self.context.case)

    def make_reference(self, batch: int) -> NetworkReference:
        """Only for our own workloads."""
        return ImageReference(self.model.network, batch, training=self.model.training)

    def placed(self) -> None:
        """The weights are on the device, and nothing has run yet."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        torch.manual_seed(SEED)
        network = self.build(context.task)
        if context.case.freeze:
            network.freeze()
        self.model = Model(context, network, self.cost(network))
        self.workload = self.model.cost.workload
        self._reference: NetworkReference | None = None
        self._work: Work = lambda: None
        self._skipped = 0

    def prepare(self) -> Settings:
        context, model, case = self.context, self.model, self.context.case
        model_cost.require_room(context, model.cost, int((case.size_mb or 0) * 2**20) // context.group.size)
        self._batch = feeds.true_batch(model)
        if context.spec.version:
            self._reference = self.make_reference(max(1, self._batch // context.group.size))
            self._reference.start_early(context)
        if unused := model.cost.unused:
            share = f"{unused:,} of its {self.workload.parameters:,} parameters"
            context.warnings.append(f"{share} get no gradient, so they are not trained. Use them, or freeze them.")
        model.place()
        self.placed()
        self._second_batch = extras.second_batch(model, self._await_reference) if case.phase == "cold" else None
        kernels, need = tuning.usable(context, self.kernels())
        self._recipe = recipe = tuning.choose(model, kernels)
        self._step, self._replay = tuning.prepare(model, recipe)
        self._step.require_autocast()
        self.replay_bytes = self._step.replay_bytes
        self._await_reference()
        return Settings(
            arithmetic=context.arithmetic,
            graph=recipe.graph,
            traced=context.backend.traces,
            autotune=recipe.autotune,
            channels_last=recipe.channels_last,
            compiled=recipe.compiled,
            kernels=kernels is not None,
            kernels_need=need,
            optimizer=case.optimizer if model.training else None,
            fused_optimizer=model.fused,
            scaler=model.scaled,
            learning_rate=case.learning_rate if model.training else None,
            momentum=case.momentum if model.training and case.optimizer == "sgd" else None,
            freeze=case.freeze,
            cache=case.cache,
            size_mb=case.size_mb,
            epochs=case.epochs,
            workers=case.data.workers if case.data else None,
            pin_memory=context.pinned if case.data or case.cache == "host" else None,
        )

    def _await_reference(self) -> None:
        """It would compete with a timed step for the host."""
        if self._reference:
            self._reference.wait()

    def out_of_memory(self) -> str:
        return model_cost.out_of_memory(self.context, self.model.cost)

    def step(self) -> int | None:
        return self._work()

    def run(self, trial: Trial, draft: Result) -> Result:
        model, step, case = self.model, self._step, self.context.case
        draft = replace(draft, batch=self._batch, second_batch_seconds=self._second_batch)
        if self._batch != case.batch:
            held = count(self._batch, "image")
            self.context.warnings.append(f"The data holds only {held}, so the batch is not {case.batch}. Raise -s.")
        if case.data:
            result = epochs.train(model, step, trial, draft)
        elif case.tier == "classic":
            batches, images = feeds.classic(model)
            self._work = feeds.work(feeds.reading_loss(step), batches)
            trial.begin(draft)
            trial.time(self.step, images)
            result = trial.end()
        else:
            self._work = feeds.synthetic(model, step)
            result = super().run(trial, draft)
            if case.cache == "host" and case.diagnose:
                result = replace(result, diagnosis=diagnosis.stages(model, step, model.noise().inputs[0].cpu()))
        if case.ranks:
            extras.require_equal_weights(model)
        return result if model.training or case.phase else replace(result, latency=extras.latency(model, step))

    def begin(self) -> None:
        self._weights_before, self._skipped_before = self._fingerprint(), self._step.skipped()

    def _fingerprint(self) -> list[int | None]:
        """For each tensor that is trained, the sum of its bits, which any change moves. None if it is not finite."""
        copies = (weight.detach().cpu() for weight in self._step.weights)
        bits = {2: torch.int16, 4: torch.int32}
        return [int(w.view(bits[w.itemsize]).sum()) if w.sum(dtype=torch.float32).isfinite() else None for w in copies]

    def inspect(self) -> bool:
        before, self._skipped = self._skipped, self._step.skipped()
        values, name = (self._step.loss, "loss") if self.model.training else (self._step.logits, "output")
        require_finite(values, f"The {name} is", self.context.case.dtype)
        return self._skipped == before

    def end(self, steps: int) -> Check:
        if not self.model.training:
            return Check(passed=True, steps=steps, replay=self._replay)
        weights, skipped = self._fingerprint(), self._step.skipped() - self._skipped_before
        moved = weights != self._weights_before
        problem = None
        if skipped > MOST_SKIPPED_SHARE * steps:
            problem = f"The loss scaler skipped {skipped} of {steps} steps. Run longer, or try -dt BF16 or FP32."
        elif None in weights:
            problem = "The weights are no longer finite: the gradients are wrong, or overflow. Try -dt BF16 or FP32."
        elif not moved:
            problem = "The weights did not move, so nothing was trained. Try -dt FP32 to narrow it down."
        check = Check(
            passed=problem is None,
            loss=max(-1e24, min(1e24, self._step.loss.item())),
            weights_moved=moved,
            steps=steps,
            skipped_steps=skipped if self._step.scaler else None,
            replay=self._replay,
        )
        if problem:
            raise Failure("check", problem, check=check)
        return check

    @functools.cached_property
    def _known(self) -> tuple[list[torch.Tensor], Batch]:
        """The reference's state and input, whose answer is checked at the end. For another model, any."""
        module, device = self.model.network.module, self.context.device
        batch = self._reference.batch(device).map_inputs(self.model.prepare) if self._reference else self.model.noise()
        state = self._reference.state() if self._reference else (*module.parameters(), *module.buffers())
        return [tensor.detach().to(device, copy=True) for tensor in state], batch

    def known_step(self) -> list[torch.Tensor]:
        step, (state, batch) = self._step, self._known
        step.restore(state)
        take_step(step, batch, lambda: step.restore(state), SEED)
        gradients = [gradient.flatten() for gradient in step.gradients() if gradient is not None]
        return [step.logits, torch.cat(gradients)] if gradients else [step.logits]

    def stop_replaying(self) -> bool:
        return self._step.stop_replaying()

    def reference(self) -> Observation | None:
        return self._reference.result() if self._reference else None

    def reset(self) -> None:
        assert self._reference
        self._step.restore(self._reference.state())

    def observe(self) -> Observation:
        assert self._reference
        batch = self._reference.batch(self.context.device).map_inputs(self.model.prepare)
        return observe(self._step, batch, self.reset, update=True)

    def extend(self, result: Result) -> Result:
        context, case = self.context, self.context.case
        eager, fixed_shapes = host_limit.applies(context, result), self._recipe.compiled or context.backend.traces
        if eager and fixed_shapes:
            found = host_limit.measure(context, result, feeds.synthetic(self.model, self._step), None)
            result = replace(result, host=found)
        del self._step, self._work  # the graph's memory is needed for what follows
        self._release_memory()
        if eager and not fixed_shapes:
            result = replace(result, host=extras.host(self.model, result))
            self._release_memory()
        if case.ranks:
            return replace(result, scaling=extras.scaling(self.model))
        brief = self._recipe.graph or context.timer.step_seconds < extras.SLOW_STEP_SECONDS
        scored = context.spec.score_factors and context.spec.defines(case) and case.tier == "base"
        if scored and not (case.phase or case.together) and brief and not fixed_shapes:
            return replace(result, eager_rate=extras.eager_rate(self.model))
        return result

    def _release_memory(self) -> None:
        self.model.network.module.zero_grad()
        gc.collect()
        self.context.backend.release_memory()

    def rate_at(self, batch: int) -> float | str:
        context, model = self.context, self.model
        self._release_memory()
        if not model_cost.has_room(context, model.cost, batch):
            return model_cost.NOT_TRIED
        model.place()
        step, example = model.step(), model.noise(batch)
        if tuning.choose(model, None).graph:
            with tuning.trying(context, "graph"):
                step.capture(context.backend, example)
        context.stage(f"Trying batch {batch}")
        return context.timer.rate(feeds.work(step, itertools.repeat(example)), TRIAL_SECONDS)
