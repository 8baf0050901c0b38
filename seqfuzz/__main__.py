from seqfuzz.fuzz.cli.main import main

main()
