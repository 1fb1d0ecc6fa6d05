from kevbench.cli.app import main

main()
