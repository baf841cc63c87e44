"""Fine-tuning with LoRA. The large products and attention stay with the vendor's library.

An adapter rides in its matrix's product. The matrix is stored with `up` as extra columns and `down` as extra rows:

    outputs   = [inputs, low] @ [matrix, up].T          low   = SCALE * inputs @ down.T
    d_inputs  = [d_outputs, d_low] @ [matrix; down]     d_low = SCALE * d_outputs @ up

So no pass over the outputs is needed to add it. The adapters' own gradients are d_outputs.T @ low and d_low.T @ inputs.
"""
