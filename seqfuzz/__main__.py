from seqfuzz.fuzz.cli import main

main()
