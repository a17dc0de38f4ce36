import sys

from gemmkit._tuning.commands.shapes import main

sys.exit(main())
