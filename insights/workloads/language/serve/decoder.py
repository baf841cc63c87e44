"""Our decoder with a cache for each user, and each user at a position of its own. Both steps have fixed shapes."""

import torch
from torch import Tensor

from insights.workloads.language.decoder import LlamaDecoder, Trace
from insights.workloads.language.model import Llama


class ServingDecoder(LlamaDecoder):
    """`prefill` reads the prompt of the one `user`, and `decode` takes a token for all of them.

    The state is on the device and is changed in place, so that graphs and kernels can take either step's place.
    """

    user: Tensor

    def __init__(self, model: Llama, users: int, length: int, new_tokens: int) -> None:
        super().__init__(model, users, length, traces=True, generated=new_tokens)
        self.users = torch.arange(users).to(self.slots.device)
        self.user = self.users[:1].clone()
        self.position = self.position.repeat(users)  # of each user's next token
        self.last_position = length + new_tokens - 1

    def prompts(self) -> Tensor:
        return self.prompt.index_select(0, self.user)

    def begin_answers(self, logits: Tensor, trace: Trace | None) -> None:
        self.prefilled = trace
        is_new = self.users == self.user
        self.token.copy_(torch.where(is_new[:, None], logits.argmax(1, keepdim=True), self.token))
        self.position.masked_fill_(is_new, self.length)

    def decode(self) -> Tensor:
        """A user who waits with a new prompt keeps its row, and what that row computes is thrown away."""
        logits, self.decoded = self._forward(self.token, self.position[:, None, None], self.mask())
        self.token.copy_(logits.argmax(1, keepdim=True))
        self.position.add_(1).clamp_(max=self.last_position)
        return logits

    def mask(self) -> Tensor:
        return self.model.mask(self.slots <= self.position[:, None])

    def remember(self, layer: int, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        users, places = (self.user, positions[None]) if positions.dim() == 1 else (self.users, positions[:, 0])
        self.keys[layer][users[:, None], :, places] = keys.transpose(1, 2)
        self.values[layer][users[:, None], :, places] = values.transpose(1, 2)
