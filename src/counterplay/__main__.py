from counterplay.cli import main

raise SystemExit(main())
