from asbm.cli import main

raise SystemExit(main())
