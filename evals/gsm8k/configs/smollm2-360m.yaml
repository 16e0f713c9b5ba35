model_name: HuggingFaceTB/SmolLM2-360M-Instruct
accuracy_threshold: 0.06
tolerance: 0.05  # so it fails when no answer at all is right
num_questions: 64
num_fewshot: 5
server_args: --enforce-eager --max-model-len 2048
