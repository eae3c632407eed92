# The jobs of benchmarks.growth: for each, its usual input and its commands. Later jobs read earlier ones' results.
# {out} is a folder named as the job is. A pipeline is a Python expression, whose results are thrown away.
models: [none, hf-genome models]
simulate:
  - &many 2 Mb of reads
  - hf-genome simulate many.fa --coverage 10 -o {out}/reads
inspect: [*many, hf-genome inspect many/reads.pod5]
basecall:
  - &few 60 kb of reads
  - hf-genome basecall few/reads.pod5 --reference few.fa -o {out}/calls.bam
basecall --lm run:
  - *few
  - hf-genome basecall few/reads.pod5 --lm run -o {out}/calls.fastq
call-methylation:
  - *few
  - hf-genome call-methylation few/reads.pod5 --bam basecall/calls.bam --model rockfish-tiny -o {out}/calls.bam
run:
  - *few
  - hf-genome run few/reads.pod5 --reference few.fa --methylation-model rockfish-tiny -o {out}
run in two shards:
  - *few
  - hf-genome run few/reads.pod5 --reference few.fa --methylation-model rockfish-tiny --shard 1/2 -o {out}/1
  - hf-genome run few/reads.pod5 --reference few.fa --methylation-model rockfish-tiny --shard 2/2 -o {out}/2
merge:
  - *few
  - hf-genome merge run-in-two-shards/1 run-in-two-shards/2 --threads 1 -o {out}
pileup:
  - *many
  - hf-genome pileup many/truth.bam --threads 1 -o {out}/sites.bed
align:
  - *many
  - hf-genome align many/truth.bam --reference many.fa --threads 1 -o {out}/calls.bam
haplotypes:
  - *many
  - hf-genome haplotypes many/phased.bam --regions regions.bed --reference many.fa -o {out}/differences.tsv
evaluate basecalls: [*many, hf-genome evaluate basecalls many/truth.bam --reference many.fa --threads 1]
evaluate consensus: [*few, hf-genome evaluate consensus basecall/calls.bam --reference few.fa --threads 1]
evaluate methylation:
  - *many
  - hf-genome evaluate methylation many/truth.bam --truth many.cov --reference many.fa --threads 1
plot run: [*few, hf-genome plot run run]
plot locus:
  - *many
  - hf-genome plot locus many/truth.bam --region many:9000-13000 -o {out}/plot.png
plot signal:
  - *many
  - hf-genome plot signal many/reads.pod5 --bam many/truth.bam --read-id {read} --read-pos 90 -o {out}/plot.png
calibrate:
  - *few
  - hf-genome calibrate basecall/calls.bam -o {out}/model
prepare chunks:
  - *many
  - hf-genome prepare chunks many/reads.pod5 --bam many/truth.bam -o {out}/data
prepare windows:
  - *few
  - hf-genome prepare windows few/reads.pod5 --bam basecall/calls.bam --reference few.fa --labels few.cov --min-coverage 20
    --model rockfish-tiny -o {out}/data
lm build:
  - 2 Mb
  - hf-genome lm build long.fa -o {out}/model
lm perplexity: [2 Mb, hf-genome lm perplexity lm-build/model long.fa]
lm tune:
  - *few
  - hf-genome lm tune lm-build/model few/reads.pod5 --reference few.fa --trials 5 -o {out}/model
convert:
  - &layer 1 layer of BERT
  - hf-genome convert bert {out}/model
publish:
  - *layer
  - hf-genome publish convert/model -o {out}/model
fit_simulator:
  - *few
  - recipes/fit_simulator.py --kmer_table levels.tsv --reads few/reads.pod5 --sequences few/truth.fa
    --output_dir {out}/fit
train_basecaller:
  - &steps 4 steps
  - recipes/train_basecaller.py --model_name_or_path palamut-small --genome many.fa {training}
    --per_device_train_batch_size 8
train_rockfish:
  - *steps
  - recipes/train_rockfish.py --model_name_or_path rockfish-tiny --train_file prepare-windows/data {training}
distill_rockfish:
  - *steps
  - recipes/distill_rockfish.py --model_name_or_path rockfish-tiny --train_file prepare-windows/data {training}
train_language_model:
  - *steps
  - recipes/train_language_model.py --genome long.fa {training}
pretrain_dnabert:
  - *steps
  - recipes/pretrain_dnabert.py --genome long.fa {training}
finetune_dnabert:
  - *steps
  - recipes/finetune_dnabert.py --train_file rows.csv {training}
predict:
  - &rows 600 rows of 100 bases
  - hf-genome predict rows.csv --model finetune_dnabert/model -o {out}/scores.tsv
embed:
  - *rows
  - hf-genome embed rows.csv -o {out}/vectors.npy
variants:
  - &snvs 100 SNVs
  - hf-genome variants variants.vcf --reference many.fa -o {out}/scores.tsv
motifs:
  - 300 rows of 20 bases, 10 explained
  - hf-genome motifs short.csv --model finetune_dnabert/model --max-bases {explained} -o {out}
pipeline basecalling:
  - *few
  - pipeline("basecalling")(hf_genome.read_signals("few/reads.pod5"))
pipeline methylation-calling:
  - *few
  - pipeline("methylation-calling", hf_genome.checkpoint("rockfish-tiny"))("few/reads.pod5", bam="basecall/calls.bam")
pipeline variant-effect:
  - *snvs
  - pipeline("variant-effect", reference="many.fa")("variants.vcf")
pipeline text-classification:
  - *rows
  - pipeline("text-classification", "finetune_dnabert/model")(rows, batch_size=32)
pipeline feature-extraction:
  - *rows
  - pipeline("feature-extraction", hf_genome.checkpoint("dnabert-small"))(rows, batch_size=32)
pipeline fill-mask:
  - *rows
  - pipeline("fill-mask", hf_genome.checkpoint("dnabert-small"))((hide_base(row, 50, 5) for row in rows), batch_size=32)
