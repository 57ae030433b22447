format: 1
signatures:
  - code: flash-attn-gpu-too-old
    says: ["FlashAttention only supports Ampere GPUs or newer"]
    cause: FlashAttention 2 does not run on GPUs before the A100 and the RTX 30 series.
    fix: Use a newer GPU, or turn flash attention off in the model's settings.
