# The shipped methylation caller: rockfish-seed, grown to the paper's size. See recipes/train_shipped.sh.
output_dir: runs/rockfish-small
model_name_or_path: runs/rockfish-seed-3
config: {num_hidden_layers: 6, num_encoder_layers: 6, intermediate_size: 1024}
data_seed: 13
learning_rate: 0.00015
warmup_steps: 100
max_steps: 1200
real_share: 0.3
mosaic_share: 0.67
methylated_share: 0.45
called_share: 0.8
false_positive_rate: 0.04
per_device_train_batch_size: 64
per_device_eval_batch_size: 128
logging_steps: 500
save_steps: 1000
