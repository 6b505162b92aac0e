from django.urls import include, path

from tools.resources.views import files, records, resources

datastore_patterns = [
    path("records/new/", records.edit, name="new_record"),
    path("records/<int:pk>/", records.edit, name="edit_record"),
    path("records/<int:pk>/delete/", records.delete, name="delete_record"),
    path("import/", records.import_file, name="import"),
    path("import/progress/", records.import_progress, name="import_progress"),
    path("import/<uuid:pk>/dismiss/", records.dismiss_import, name="dismiss_import"),
    path("export.csv", records.export_file, {"suffix": "csv"}, name="export_csv"),
    path("export.xlsx", records.export_file, {"suffix": "xlsx"}, name="export_xlsx"),
]

app_name = "resources"
urlpatterns = [
    path("", resources.resource_list, name="list"),
    path("new/", resources.new, name="new"),
    path("files/<uuid:pk>/", files.preview, name="file"),
    path("files/<uuid:pk>/download/", files.download, name="download"),
    path("files/<uuid:pk>/edit/", files.edit, name="edit_file"),
    path("files/<uuid:pk>/encoding/", files.set_encoding, name="set_encoding"),
    path("files/<uuid:pk>/delete/", files.delete, name="delete_file"),
    path("passages/<uuid:pk>/", files.passage, name="passage"),
    path("<slug:slug>/", resources.detail, name="detail"),
    path("<slug:slug>/settings/", resources.settings, name="settings"),
    path("<slug:slug>/delete/", resources.delete, name="delete"),
    path("<slug:slug>/upload/", files.upload, name="upload"),
    path("<slug:slug>/write/", files.write, name="write"),
    path("<slug:datastore_slug>/", include(datastore_patterns)),
]
