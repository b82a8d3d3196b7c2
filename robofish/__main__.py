from robofish import _search_working_directory_last

_search_working_directory_last()

from robofish.cli import main  # noqa: E402

main()
