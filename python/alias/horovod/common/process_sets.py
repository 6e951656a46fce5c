from ringrun import ProcessSet as ProcessSet
from ringrun import add_process_set as add_process_set
from ringrun import global_process_set as global_process_set
from ringrun import remove_process_set as remove_process_set
