# Prometheus rules for a scrape job named teems. See docs/deployment.md.
groups:
  - name: teems
    rules:
      - alert: TeemsUnreachable
        expr: up{job="teems"} == 0 or absent(up{job="teems"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: teems serve does not answer. See `systemctl status teems`.
      - alert: TeemsNotCommitting
        expr: teems_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No epoch is committed, so no mail moves. `teems status` names the problem.
      - alert: TeemsRestarting
        expr: increase(teems_restarts_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The servers keep failing. See logs/ in the fleet's folder.
      - alert: TeemsTurningUsersAway
        expr: increase(teems_turned_away[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.server }} has no room for more connections.
      - alert: TeemsDamagedMail
        expr: delta(teems_set_aside[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Server {{ $labels.server }} found stored mail damaged. Check its disk.
      - alert: TeemsNearlyFull
        expr: sum without (server) (teems_enrolled) > 0.9 * teems_capacity
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of the ids are taken.
      - alert: TeemsEpochsNearlyFillTheClock
        # Seconds of work in each second. Not for epochs of over some minutes.
        expr: >-
          max without (server) (avg_over_time(teems_epoch_seconds[15m]))
          * deriv(teems_epoch[15m]) > 0.7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The clock slips, or soon will. Raise --epoch-ms.
      - alert: TeemsHidesNothing
        expr: teems_up{backend!="sgx"}
        labels: {severity: info}
        annotations:
          summary: The {{ $labels.backend }} backend hides nothing from the machine's owner.
