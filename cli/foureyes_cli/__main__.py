from foureyes_cli.main import main

main()
