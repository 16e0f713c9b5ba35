# What runs where. Every key is described in docs/matrix.md.
version: 1

lanes:
  l4: {vendor: nvidia, device: L4, architecture: sm_89, devices: 4}
  a100: {vendor: nvidia, device: A100, architecture: sm_80, min_memory_gib: 70, devices: 2}
  mi300: {vendor: amd, architecture: gfx942, platform: linux, devices: 2}
  wsl-rocm: {vendor: amd, platform: wsl, devices: 1}
  cpu: {vendor: cpu}

checks:
  engine-imports:
    description: The engine's Python imports vLLM and finds a platform.
    kind: command
    command:
      - "{python}"
      - -c
      - from vllm.platforms import current_platform as found; assert not found.is_unspecified()
    lanes: &everywhere [l4, a100, mi300, wsl-rocm, cpu]
    tags: [quick]
    timeout_seconds: 300

  gsm8k-smollm2:
    kind: gsm8k
    config: ../evals/gsm8k/configs/smollm2-360m.yaml
    lanes: *everywhere
    tags: [quick]

  logprobs-smollm2:
    description: Catches a wrong kernel. It shares the server of gsm8k-smollm2.
    kind: logprobs
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    server_args: --enforce-eager --dtype bfloat16 --max-model-len 2048 --trust-remote-code
    expected_nll: 1.5
    lanes: *everywhere
    tags: [quick]

  awq-smollm2:
    kind: load
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    convert_to: awq
    server_args: --enforce-eager --dtype bfloat16 --max-model-len 256
    max_nll: 3
    lanes: [cpu]

  sleep-wake-smollm2:
    kind: sleep_wake
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    server_args: --enforce-eager --dtype bfloat16 --max-model-len 256
    lanes: [cpu]
