from demur.cli.main import main

main()
