# What runs where. `nightowl run` runs this host's lane, and `nightowl doctor` says which that is.
# `nightowl keys` explains every key.
version: 1

# Without this, Nightowl installs a vLLM of its own.
# engine: {python: /path/to/venv/bin/python}

lanes:
  cpu: {vendor: cpu}

checks:
  gsm8k-smollm2:
    kind: gsm8k
    config: configs/smollm2-360m.yaml  # any of vLLM's own GSM8K configs can stand here
    # A processor without AVX-512 emulates bfloat16, several times more slowly.
    # This overrides the config's own --dtype, so drop it for a quantized or a large model.
    lane_server_args: &float32-on-cpu {cpu: --dtype float32}
    lanes: &everywhere [cpu]

  logprobs-smollm2:
    description: Catches a wrong kernel. It shares the server of gsm8k-smollm2.
    kind: logprobs
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    server_args: --enforce-eager --max-model-len 2048 --trust-remote-code
    lane_server_args: *float32-on-cpu
    expected_nll: 1.703
    lanes: *everywhere

  awq-smollm2:
    kind: load
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    convert_to: awq
    server_args: --enforce-eager --dtype bfloat16 --max-model-len 256
    max_nll: 3
    generating_needs: [avx512f]  # vLLM 0.32 has no 4-bit kernel for AVX2 or Arm
    lanes: [cpu]

  traffic-smollm2: &traffic
    description: Catches what depends on the mix of requests. Each attempt has a new seed.
    kind: traffic
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    server_args: --enforce-eager
    lane_server_args: *float32-on-cpu
    lanes: *everywhere
    expected:  # bugs of vLLM 0.32
      - signature: 77752b2f8128
        reason: If min_tokens forbids every token of allowed_token_ids, vLLM returns token 0.
      - signature: 5511ad9733c5
        reason: One request's logprob_token_ids wipe out its neighbours' top log-probabilities.
      - signature: b86b36019f90
        reason: If a prompt ends inside a character, vLLM repeats the prompt in the answer's text.
      - signature: 0517581c3fd4
        reason: On a CPU, a seeded request whose prefill is split into chunks kills vLLM.
        lanes: [cpu]

  sleep-wake-smollm2:
    kind: sleep_wake
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    server_args: --enforce-eager --max-model-len 256
    lane_server_args: *float32-on-cpu
    lanes: *everywhere
