from hf_genome.cli.main import main

main()
