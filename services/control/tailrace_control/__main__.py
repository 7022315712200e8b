from tailrace_control.cli import main

main()
