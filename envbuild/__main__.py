from envbuild.cli.start import main

main()
