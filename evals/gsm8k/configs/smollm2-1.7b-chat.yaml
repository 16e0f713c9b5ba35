# The model's card gives 48.2%. With plain completions it answers nothing.
model_name: HuggingFaceTB/SmolLM2-1.7B-Instruct
accuracy_threshold: 0.48
tolerance: 0.12  # two standard errors of 64 questions
num_questions: 64
num_fewshot: 5
fewshot_as_multiturn: true
request_timeout_seconds: 3000
server_args: --enforce-eager --dtype float32 --max-model-len 2048
env:
  VLLM_CPU_KVCACHE_SPACE: 6
