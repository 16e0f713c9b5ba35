# What runs where. `nightowl keys` explains every key.
version: 1

# The `ci:` keys make ci/pipelines/; see docs/pipelines.md. Queues, images and the pods' settings
# are those of vLLM 0.35's own CI, which has no WSL queue.
ci:
  source: .
  repo: https://github.com/vllm-project/vllm
  min_commit_age_minutes: 180  # in case the registry will not say what it has
  queue: cpu_queue_postmerge_us_east_1
  secrets: [HF_TOKEN]

lanes:
  l4:
    vendor: nvidia
    device: L4
    architecture: sm_89
    devices: 4
    ci:
      <<: &cuda-image
        image: public.ecr.aws/q9t5s3a7/vllm-ci-postmerge-repo:{commit}
        unmerged_image: public.ecr.aws/q9t5s3a7/vllm-ci-test-repo:{commit}
        checkout: /vllm-workspace
        plugin: kubernetes
      queue: l4-k8s
      volumes: [/fsx/hf_cache:/root/.cache/huggingface]
      plugin_options:
        podSpecPatch:
          priorityClassName: ci
          serviceAccountName: buildkite-gpu-jobs
          nodeSelector: {vllm.ci/gpu-pool: l4x4}
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers: &with-hub-token
            - name: container-0
              env:
                - {name: HF_HOME, value: /root/.cache/huggingface}
                - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf-token-secret, key: token}}}
      shards: 2
      jobs: 4
    # For `--on slurm`; see docs/slurm.md. These names are examples: use your cluster's.
    slurm: {partition: gpu, features: [l4], cpus: 8, memory_gib: 64}
  a100:
    vendor: nvidia
    device: A100
    architecture: sm_80
    min_memory_gib: 70
    devices: 2
    ci:
      <<: *cuda-image
      queue: a100_queue
      volumes: [/mnt/hf-cache:/root/.cache/huggingface]
      plugin_options:
        podSpecPatch:
          priorityClassName: ci
          nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
          containers: *with-hub-token
    slurm: {partition: gpu, gpu_type: a100, cpus: 8, memory_gib: 128}
  mi300:
    vendor: amd
    architecture: gfx942
    platform: linux
    devices: 2
    ci:
      # The test image is named by its build; the release image, by its commit.
      image: public.ecr.aws/q9t5s3a7/vllm-release-repo:rocm-{commit}
      queue: amd_mi300_2
      plugin: kubernetes
      plugin_options:
        podSpecPatch:
          containers:
            - {name: container-0, env: [{name: HF_HOME, value: /home/buildkite-agent/huggingface}]}
    slurm: {partition: gpu, features: [mi300], cpus: 8, memory_gib: 128}
  wsl-rocm:
    vendor: amd
    platform: wsl
    devices: 1
    ci: {wheel: true, queue: wsl-rocm}  # missing, with the cause, until you make that queue
  cpu:
    vendor: cpu
    ci: {wheel: true, timeout_minutes: 60}
    slurm: {cpus: 4, memory_gib: 16}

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
    description: Judges only that every request completes; this model gets too few answers right.
    kind: gsm8k
    config: ../evals/gsm8k/configs/smollm2-360m.yaml
    # A processor without AVX-512 emulates bfloat16, several times more slowly.
    lane_server_args: &float32-on-cpu {cpu: --dtype float32}
    lanes: *everywhere
    tags: [quick]

  logprobs-smollm2:
    description: Catches a wrong kernel. It shares the server of gsm8k-smollm2.
    kind: logprobs
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    server_args: --enforce-eager --max-model-len 2048 --trust-remote-code
    lane_server_args: *float32-on-cpu
    expected_nll: 1.703
    lanes: *everywhere
    tags: [quick]

  awq-smollm2:
    kind: load
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    convert_to: awq
    server_args: --enforce-eager --dtype bfloat16 --max-model-len 256
    max_nll: 3
    generating_needs: [avx512f]  # vLLM 0.32 has no 4-bit kernel for AVX2 or Arm
    lanes: [cpu]

  sleep-wake-smollm2:
    kind: sleep_wake
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    server_args: --enforce-eager --max-model-len 256
    lane_server_args: *float32-on-cpu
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

  traffic-compiled:
    <<: &gpu-traffic
      <<: *traffic
      lane_server_args: {}
      seconds: 120
      lanes: [l4, a100, mi300, wsl-rocm]
    description: vLLM's default mode, with compiled code and graphs. An eager server scores it.
    server_args: ""
    scored_by: --enforce-eager

  traffic-full-cache:
    <<: *gpu-traffic
    description: An index that overflows needs a large cache, which is filled before the traffic.
    server_args: --max-model-len 8192
    cache: full
    longest_tokens: 8192

  traffic-qwen1.5-moe:
    <<: *gpu-traffic
    description: The Marlin MoE kernels, at every size of batch.
    model: nm-testing/Qwen1.5-MoE-A2.7B-Chat-quantized.w4a16
    # A token that rounding sends to another expert moves further than a short text can show.
    tolerance: 1
    lanes: [l4, a100, mi300]

  traffic-awq-gemma:
    <<: *gpu-traffic
    description: AWQ kernels, and sliding windows beside full attention.
    model: mattbucci/gemma-4-26B-AWQ
    # Each group of its layers takes blocks of its own, so one context needs more than the default.
    server_args: >-
      --dtype float16 --enforce-eager --language-model-only --num-gpu-blocks-override 800
    tolerance: 1  # it has experts too
    lanes: [l4, a100, mi300]

  gsm8k-qwen1.5-moe:
    description: Has crashed with an illegal memory access on L4 alone, once in 5 to 20 runs.
    kind: gsm8k
    config: ../evals/gsm8k/configs/qwen1.5-moe-w4a16.yaml
    lanes: [l4, a100, mi300]
    # 60 attempts show a fault of 1 in 20 with a chance of 95%: three nights.
    repeat: {l4: 20}

  awq-gemma:
    description: >-
      Has run out of memory on L4 while profiling the vision encoder, so it must not be text-only.
    kind: load
    model: vllm/gemma-4-26B-AWQ
    quantization: awq
    # vLLM's test has 8,192 batched tokens, for which it profiles three videos, and not one.
    server_args: --dtype float16 --max-model-len 128 --max-num-batched-tokens 8192 --enforce-eager
    lanes: [l4, a100, mi300]

  awq-gemma-compressed: &gemma-compressed
    kind: load
    model: cyankiwi/gemma-4-26B-A4B-it-AWQ-4bit
    quantization: compressed-tensors
    server_args: --dtype bfloat16 --max-model-len 128 --max-num-batched-tokens 8192 --enforce-eager
    lanes: [l4, a100, mi300]

  awq-gemma-compressed-22gib:
    <<: *gemma-compressed
    description: The same load, with an A100's free memory capped to an L4's.
    memory_cap_gib: 22
    lanes: [a100]

  sleep-wake-qwen-level1: &sleep-wake-qwen
    description: Waking has raised "invalid argument" on ROCm, with two devices.
    kind: sleep_wake
    model: Qwen/Qwen3.5-4B
    server_args: --tensor-parallel-size 2 --max-model-len 4096
    level: 1
    lanes: [a100, mi300]

  sleep-wake-qwen-level2:
    <<: *sleep-wake-qwen
    description: Drops the weights in its sleep, and loads them again.
    level: 2

  platform:
    description: Under WSL no smi tool answers, and vLLM has then failed to pick ROCm.
    kind: platform
    lanes: [l4, a100, mi300, wsl-rocm]
    tags: [quick]
    timeout_seconds: 300

  awq-qwen-wsl:
    kind: load
    model: Qwen3.5-9B-AWQ-4bit  # a folder, or a link to one, beside this file
    quantization: compressed-tensors
    server_args: >-
      --dtype float16 --max-model-len 64 --gpu-memory-utilization 0.5 --max-num-seqs 4
      --enforce-eager --language-model-only --attention-backend TRITON_ATTN
    min_memory_gib: 19.5  # half of it must hold 7.8 GiB of weights, and the profiling run
    lanes: [wsl-rocm]

  mrope:
    description: One kernel serves both vendors, and text-only GSM8K never reaches it.
    kind: pytest
    tests: [tests/kernels/core/test_mrope.py::test_mrope, -k, GLM-4.1V]
    lanes: [l4, a100, mi300]

  mrope-throughput:
    description: The speed of a model that calls the MRoPE kernel, for `nightowl compare`.
    kind: throughput
    model: Qwen/Qwen2.5-VL-3B-Instruct
    # vLLM compiles its own rotary code in place of the kernel, unless it is asked for by name.
    server_args: >-
      --max-model-len 4096 --compilation-config '{"custom_ops": ["+rotary_embedding"]}'
    input_tokens: 1024
    output_tokens: 128
    num_prompts: 64
    concurrency: 16
    lanes: [l4, a100, mi300]

  throughput-smollm2:
    kind: throughput
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    server_args: --enforce-eager --dtype bfloat16 --max-model-len 256
    input_tokens: 64
    output_tokens: 16
    num_prompts: 8
    concurrency: 4
    lanes: [cpu]
    on_request: true

  gsm8k-smollm2-1.7b:
    description: The one model for a CPU that is good enough for accuracy to mean something.
    kind: gsm8k
    config: ../evals/gsm8k/configs/smollm2-1.7b-chat.yaml
    lanes: [cpu]
    tags: [full]
    on_request: true
