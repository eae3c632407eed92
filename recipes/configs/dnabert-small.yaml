# The shipped sequence model. recipes/train_shipped.sh gives it its data.
output_dir: runs/dnabert-small
preset: small
mask_share: 0.4  # More is learnt from each step than at 0.15.
span_bases: 2
distal_weight: 0.5
learning_rate: 0.0025
warmup_steps: 100
max_steps: 10000
logging_steps: 500
eval_strategy: steps
eval_steps: 2500
max_eval_samples: 256
save_steps: 1000
