"""`LlamaDecoder.decode` and `ServingDecoder.decode` on our kernels."""

from torch import Tensor

from insights.workloads.kernels.launch import Launcher
from insights.workloads.language.decoder import LlamaDecoder, Trace
from insights.workloads.language.model import Stages

from . import rows
from .attention import Attention
from .layer import enter, run_layer
from .products import Products


class FusedDecoding:
    """The decoder's matrices in 4 bits must be `PackedInt4`. Each step leaves its trace in the decoder."""

    def __init__(self, decoder: LlamaDecoder, *, early: bool) -> None:
        self._decoder, self.launch = decoder, Launcher(decoder.token.device, decoder.model.words.dtype, early)
        self.products = decoder.multiply = Products.for_model(decoder.model, self.launch, len(decoder.token))
        self.attention = Attention(self.launch, decoder.cosines, decoder.sines, decoder.position, self.products.epsilon)

    def __call__(self) -> Tensor:
        decoder = self._decoder
        # An ordinary launch, so the last step's work is complete before any of ours starts early.
        stream = decoder.model.embed(decoder.token)[:, 0]
        layers, logits = self._one(stream) if len(stream) == 1 else self._several(stream)
        self.launch(
            rows.choose, (len(logits),), logits, decoder.token, decoder.position, decoder.last_position,
            logits.shape[1], OWN_POSITIONS=len(decoder.position) > 1, BN=8192, num_warps=16,
        )  # fmt: skip
        kept = [Stages(*(each[:, None] for each in stages)) for stages in layers]
        decoder.decoded = Trace(kept, layers[-1].after, unrounded=self.products.rounding is None)
        return logits

    def _one(self, stream: Tensor) -> tuple[list[Stages], Tensor]:
        """Six launches a layer."""
        model, times, layers = self._decoder.model, self.products.vector, []
        for layer, block in enumerate(model.blocks):
            qkv = times(block.qkv, stream, block.attention_gain)
            mixed = self._attend(layer, qkv)
            middle = times(block.merge, mixed, residual=stream)
            hidden = times(block.widen, middle, block.mlp_gain, gated=True)
            layers.append(Stages(stream, qkv, mixed, middle, hidden, times(block.narrow, hidden, residual=middle)))
            stream = layers[-1].after
        return layers, times(model.head, stream, model.gain)

    def _several(self, stream: Tensor) -> tuple[list[Stages], Tensor]:
        model, products, layers = self._decoder.model, self.products, []
        fed = enter(model, products, stream)
        for layer in range(len(model.blocks)):
            stages, fed = run_layer(model, layer, products, stream, fed, self._attend)
            layers.append(stages)
            stream = stages.after
        return layers, products.summed(products.parts(model.head, fed), model.head.rows)

    def _attend(self, layer: int, qkv: Tensor) -> Tensor:
        decoder, block = self._decoder, self._decoder.model.blocks[layer]
        return self.attention(qkv, decoder.keys[layer], decoder.values[layer], (block.query_gain, block.key_gain))
