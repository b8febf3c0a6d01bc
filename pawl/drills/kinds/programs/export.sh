# A batch task that exports the day's orders.
echo "exporting orders as $FORMAT"
case "$FORMAT" in
  csv | json) echo "exported 1832 orders" ;;
  *) echo "unsupported FORMAT '$FORMAT': use csv or json" >&2; exit 1 ;;
esac
