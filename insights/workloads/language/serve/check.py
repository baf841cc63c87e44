"""The check on serving: the two timed steps against float64, and every request against its neighbours' caches."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from insights.core.result import Errors
from insights.engine.worker.failure import wrong
from insights.workloads.language.generation import Call
from insights.workloads.language.layer_check import Steps, check_products, worst_row
from insights.workloads.language.serve.decoder import ServingDecoder
from insights.workloads.language.weights import SeededWeights
from insights.workloads.language.whole_check import EARLY, POISON

COMPARED = 1024  # of each request's logits, to see whether they changed


class ServingCheck:
    """It makes up what the caches hold, which puts the users at any positions without the steps that lead there."""

    def __init__(self, weights: SeededWeights, decoder: ServingDecoder, prefill: Call, decode: Call) -> None:
        self._weights, self._decoder, self._prefill, self._decode = weights, decoder, prefill, decode
        noise, first = torch.Generator().manual_seed(1), decoder.keys[0]
        users, heads, slots, head = first.shape
        self._users = torch.arange(users)
        self._text = torch.randint(weights.shape.vocabulary, (users, slots), generator=noise)
        # Each cache of each user is the same noise under signs of its own, which makes it unlike every other.
        self._noise = torch.randn(heads, slots, head, generator=noise).to(first.dtype).to(first.device)
        signs = 2 * torch.randint(2, (2 * len(decoder.keys), users, heads, 1, head), generator=noise) - 1
        self._signs = signs.to(first.dtype).to(first.device)

    def errors(self, positions: Sequence[int], leak_limit: float) -> Errors:
        """`positions` are the users' in a timed step. Raises Failure if one request depends on another."""
        decoder, users, spread = self._decoder, self._users, torch.tensor(positions)
        steps = Steps(self._weights, decoder, self._text)
        for places in (torch.tensor(EARLY)[users % len(EARLY)], spread):
            self._arrange(places)
            steps.compare(logits := self._decode(), decoder.decoded, range(1), ahead=places)
            self._require_positions((places + 1).clamp_max(decoder.last_position))
        undisturbed = _some(logits)

        def require_unchanged(others: Tensor) -> None:
            if others.any() and worst_row(_some(self._decode())[others], undisturbed[others]) > leak_limit:
                raise wrong("Wrong arithmetic: one request's logits depend on another's cache. Suspect the driver.")

        # Any two users differ in some bit of their numbers, so each is once sound while the other is poisoned.
        for bit in range((len(users) - 1).bit_length()):
            for value in (0, 1):
                self._arrange(spread, poisoned := (users >> bit) % 2 == value)
                require_unchanged(~poisoned)

        self._arrange(spread, is_new := users == len(users) // 2)
        prompt = self._admit(len(users) // 2)
        self._require_positions(spread.masked_fill(is_new, decoder.length))
        require_unchanged(~is_new)

        sizes = (len(users), len(users), decoder.multiply), (decoder.length, 1, decoder.multiply_prompts)
        return Errors(
            logits=max(steps.logits + prompt.logits),
            worst_row=max(steps.logits + prompt.logits),
            worst_layer=max(steps.layers + prompt.layers),
            worst_element=max(check_products(self._weights, decoder.model, *size) for size in sizes),
        )

    def _arrange(self, positions: Tensor, poisoned: Tensor | None = None) -> None:
        """Every entry from a user's position on is poison, and so is the whole cache of the `poisoned` users."""
        decoder, device = self._decoder, self._noise.device
        decoder.position.copy_(positions.to(device))
        decoder.token.copy_(self._text.gather(1, positions[:, None]).to(device))
        sound = positions if poisoned is None else positions.masked_fill(poisoned, 0)
        beyond = (decoder.slots >= sound[:, None].to(device))[:, None, :, None]
        for cache, signs in zip((*decoder.keys, *decoder.values), self._signs, strict=True):
            cache.copy_(self._noise).mul_(signs)
        for values in decoder.values:
            values.masked_fill_(beyond, POISON)

    def _admit(self, user: int) -> Steps:
        decoder, row = self._decoder, slice(user, user + 1)
        decoder.prompt.copy_(self._text[:, : decoder.length].to(self._noise.device))
        decoder.user.fill_(user)
        logits = self._prefill()
        alone = copy.copy(decoder)  # as if it had this one user
        alone.keys, alone.values = ([cache[row] for cache in caches] for caches in (decoder.keys, decoder.values))
        alone.token = decoder.token[row]
        steps = Steps(self._weights, alone, self._text[row])
        steps.compare(logits, decoder.prefilled, range(decoder.length))
        return steps

    def _require_positions(self, wanted: Tensor) -> None:
        if not torch.equal(self._decoder.position.cpu(), wanted):
            raise wrong("Wrong arithmetic: a request lost its position. Suspect the driver or the card.")


def _some(logits: Tensor) -> Tensor:
    return logits[:, :COMPARED].to("cpu", copy=True).double()
