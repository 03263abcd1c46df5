from dpm.cli import start

start()
