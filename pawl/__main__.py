from pawl.cli.main import main

main()
