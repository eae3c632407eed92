# The fast methylation caller, for distill_rockfish.py. See recipes/train_shipped.sh.
output_dir: runs/rockfish-tiny
teacher: runs/rockfish-seed-3
teacher_weight: 0.8
config:
  hidden_size: 64
  num_hidden_layers: 3
  num_encoder_layers: 0
  intermediate_size: 256
  num_attention_heads: 4
  dropout: 0.0
  position_dropout: 0.0
  has_base_head: false
  codebook_size: 0
guidance: 0.5
data_seed: 3
learning_rate: 0.002
max_steps: 16000
real_share: 0.3
mosaic_share: 0.67
methylated_share: 0.45
called_share: 0.8
false_positive_rate: 0.04
per_device_train_batch_size: 64
per_device_eval_batch_size: 128
logging_steps: 500
save_steps: 1000
