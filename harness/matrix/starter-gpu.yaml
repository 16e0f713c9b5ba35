
  traffic-compiled:
    <<: &gpu-traffic
      <<: *traffic
      lane_server_args: {}
      seconds: 120
      lanes: [GPU_LANE]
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
    on_request: true  # a large download; run it by name, or drop this line

  traffic-awq-gemma:
    <<: *gpu-traffic
    description: AWQ kernels, and sliding windows beside full attention.
    model: mattbucci/gemma-4-26B-AWQ
    # Each group of its layers takes blocks of its own, so one context needs more than the default.
    server_args: >-
      --dtype float16 --enforce-eager --language-model-only --num-gpu-blocks-override 800
    tolerance: 1  # it has experts too
    on_request: true  # a large download; run it by name, or drop this line
