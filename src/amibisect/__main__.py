from amibisect.cli.app import main

main()
