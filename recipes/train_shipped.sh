#!/usr/bin/env bash
# Trains the shipped models into runs/, from the root of a clone. Name stages to run only those.
# The data is the tests' (see docs/development.md). Phage lambda is for evaluation, so it is excluded.
set -euo pipefail

DATA=../shared/data
READS=(
  --genome "$DATA"/genomes/*.fa.gz "$DATA"/dna/hg38/genome.fa.gz "$DATA"/dna/hg19_windows/windows_1kb.fa.gz
  --exclude "$DATA"/nanopore/r9_lambda/reference.fa
  --traces runs/fit/train.npz --validation_file runs/fit/validation.npz
  --methylation_table "$DATA"/kmer_tables/r9.4_450bps.cpg.6mer.tsv
)
CALLED=(--basecaller "${BASECALLER:-runs/palamut-small}")

train() { python "recipes/$1.py" "recipes/configs/$2.yaml" "${READS[@]}" "${@:3}"; }

# On the held-out loci, as called by the finished basecaller. The results are in runs/calibrated.
calibrate() {
  python -c "from pathlib import Path
from benchmarks.inputs import write_pod5
from hf_genome.data.traces import load_traces
write_pod5(Path('runs/validation.pod5'), (trace.signal for trace in load_traces(Path('runs/fit/validation.npz'))))"
  gzip -cdf "$DATA"/genomes/Escherichia*.fa.gz "$DATA"/nanopore/r9_human_rfc1/reference.fa > runs/validation.fa
  hf-genome basecall runs/validation.pod5 --model runs/palamut-small --reference runs/validation.fa -o runs/validation.bam
  hf-genome calibrate runs/validation.bam --model runs/palamut-small -o runs/calibrated/palamut-small
  for name in rockfish-small rockfish-tiny; do
    python recipes/train_rockfish.py "${READS[@]}" "${CALLED[@]}" --genome "$DATA"/genomes/Bacillus*.fa.gz \
      --model_name_or_path runs/$name --output_dir runs/calibrated/$name --max_steps 1 --learning_rate 0 \
      --called_share 1 --false_positive_rate 0.055 --per_device_eval_batch_size 128
  done
}

STAGES="fit palamut-start palamut-small rockfish-seed rockfish-seed-2 rockfish-seed-3 rockfish-small rockfish-tiny"
STAGES+=" calibrate dnabert-small"
for stage in ${@:-$STAGES}; do
  case $stage in
    fit) python recipes/fit_simulator.py recipes/configs/fit-r9.4.1.yaml ;;
    palamut-start) train train_basecaller palamut-small --output_dir runs/palamut-start ;;
    palamut-small)
      train train_basecaller palamut-small --model_name_or_path runs/palamut-start --freeze_batch_norm false \
        --real_share 0.25 --mosaic_share 0.7 --methylated_share 0.15 --per_device_train_batch_size 16 \
        --learning_rate 0.0016 --max_steps 20000 --data_seed 17 ;;
    rockfish-seed) train train_rockfish rockfish-seed "${CALLED[@]}" ;;
    rockfish-seed-2)
      train train_rockfish rockfish-seed "${CALLED[@]}" --model_name_or_path runs/rockfish-seed \
        --output_dir runs/rockfish-seed-2 --called_share 0.7 --methylated_share 0.35 --guidance 0 \
        --learning_rate 0.0006 --max_steps 9000 --data_seed 1 ;;
    rockfish-seed-3)
      train train_rockfish rockfish-seed "${CALLED[@]}" --model_name_or_path runs/rockfish-seed-2 \
        --output_dir runs/rockfish-seed-3 --called_share 0.8 --methylated_share 0.45 --guidance 0 \
        --per_device_train_batch_size 96 --learning_rate 0.0008 --max_steps 14000 --data_seed 11 ;;
    rockfish-small) train train_rockfish rockfish-small "${CALLED[@]}" ;;
    rockfish-tiny) train distill_rockfish rockfish-tiny "${CALLED[@]}" ;;
    calibrate) calibrate ;;
    dnabert-small)
      python recipes/pretrain_dnabert.py recipes/configs/dnabert-small.yaml \
        --genome "$DATA"/dna/{hg38/genome,hg19_chr22/genome,hg19_windows/windows_1kb}.fa.gz ;;
    *) echo "$stage: no such stage." >&2; exit 2 ;;
  esac
done
