#!/bin/sh
case $ZYNK_PLUGIN_EVENT_JSON in *'"agent_status":"blocked"'*) ;; *) exit 0 ;; esac
pane=${ZYNK_PLUGIN_EVENT_JSON#*'"pane_id":"'}
pane=${pane%%'"'*}
printf '== %s %s\n%s\n' "$(date)" "$pane" "$("$ZYNK_BIN_PATH" pane read "$pane" --lines 25)" >>"$ZYNK_PLUGIN_STATE_DIR/dialogs"
