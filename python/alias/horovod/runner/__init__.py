from ringrun import run as run
