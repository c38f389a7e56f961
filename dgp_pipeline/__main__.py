from dgp_pipeline.cli.main import main

main()
