# The published DNABERT-6's architecture and schedule, for pretrain_dnabert.py. This has never run on a GPU.
output_dir: runs/dnabert-base
genome: data/hg38.fa
preset: base
optimizer: adamw
learning_rate: 0.0004
adam_epsilon: 0.000001
weight_decay: 0.01
warmup_steps: 10000
max_steps: 200000
per_device_train_batch_size: 50
gradient_accumulation_steps: 5  # On 8 GPUs, the authors' 2,000 sequences a step.
per_device_eval_batch_size: 50
full_window_share: 0.5
max_eval_samples: 8000
eval_strategy: steps
eval_steps: 2000
save_steps: 2000
dataloader_num_workers: 2
