model_name: HuggingFaceTB/SmolLM2-360M-Instruct
# This model gets 2 to 4 of 64 right, so any threshold would fail a healthy engine now and then.
# At 0, the check judges only that every request completes.
accuracy_threshold: 0
num_questions: 16
num_fewshot: 5
server_args: --enforce-eager --max-model-len 2048
