"""client.py TENANT PROMPT TOKENS MILLISECONDS_EACH: prints each token as it comes, as model-client does."""

import sys

import askbus
from messages import Generate

if len(sys.argv) != 5:
    sys.exit("usage: client.py TENANT PROMPT TOKENS MILLISECONDS_EACH")
try:
    with askbus.sync.RpcEnv.from_environment() as env:
        model = env.select("cluster://default/model").with_header("tenant", sys.argv[1])
        for token in model.ask(Generate(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))):
            print(askbus.printable(token), flush=True)
except (askbus.Error, ValueError) as error:
    sys.exit(str(error))
