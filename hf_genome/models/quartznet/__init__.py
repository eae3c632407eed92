"""QuartzNet, the convolutional CTC basecaller of Bonito and Palamut."""
