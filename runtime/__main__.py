"""`python -m opsmith`."""

from opsmith.codegen.cli import main

raise SystemExit(main())
