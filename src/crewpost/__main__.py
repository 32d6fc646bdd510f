from crewpost.cli.main import main

raise SystemExit(main())
